// Package panics carries a panic from a goroutine that the library started to the caller's own,
// where it can be recovered. The library runs its users' callbacks on such goroutines.
package panics

// Panic is a panic that has been caught.
type Panic struct{ value any }

// Catch calls f, and returns its panic or nil.
func Catch(f func()) (caught *Panic) {
	defer func() {
		if value := recover(); value != nil {
			caught = &Panic{value}
		}
	}()
	f()
	return nil
}

// Raise panics with the original value. It does nothing if p is nil.
func (p *Panic) Raise() {
	if p != nil {
		panic(p.value)
	}
}

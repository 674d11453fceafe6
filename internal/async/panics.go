package async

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

package batch

// Fallback is something of this machine's own that a job has needed, and that a node may not have.
type Fallback int

const (
	// SystemRoots vouched for a registry that was given no CA.
	SystemRoots Fallback = 1 << iota
	// SystemRootsDespiteCAs vouched for a registry, and the CAs that it was given did not.
	SystemRootsDespiteCAs
	// LocalLogin is one of the user's own.
	LocalLogin
)

// RecordFallback records a fallback for a registry. The job may be nil.
func (j *Job) RecordFallback(registry string, fallback Fallback) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.host(registry).fallbacks |= fallback
}

// UsedFallback reports whether a registry has needed a fallback.
func (j *Job) UsedFallback(registry string, fallback Fallback) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.host(registry).fallbacks&fallback != 0
}

package batch

// Loan is something of this machine's own that a job has needed, and that a node may not have.
type Loan int

const (
	// SystemRoots vouched for a registry that was given no CA.
	SystemRoots Loan = 1 << iota
	// SystemRootsDespiteCAs vouched for a registry, and the CAs that it was given did not.
	SystemRootsDespiteCAs
	// LocalLogin is one of the user's own.
	LocalLogin
)

// Borrowed records a loan for a registry. The job may be nil.
func (j *Job) Borrowed(registry string, loan Loan) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.host(registry).loans |= loan
}

// HasBorrowed reports whether a registry has needed a loan.
func (j *Job) HasBorrowed(registry string, loan Loan) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.host(registry).loans&loan != 0
}

// Package sentinel makes the errors that callers compare with, in any package, so that
// metadata.Reason can name them all.
package sentinel

// Error is a class of failure.
type Error struct{ reason, text string }

// New returns a class that metadata.Reason calls reason.
func New(reason, text string) error { return &Error{reason, text} }

func (e *Error) Error() string { return e.text }

// Reason returns the class's CamelCase name.
func (e *Error) Reason() string { return e.reason }

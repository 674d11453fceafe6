// Package errclass sorts failures. A class is an error that callers compare with, in any package, and that
// metadata.Reason can name. A cause is finer than its class, so that the CLI and the check can say what to do about
// each: test for one with errors.Is on an attempt's error.
package errclass

// Class is a class of failure.
type Class struct{ reason, text string }

// New returns a class that metadata.Reason calls reason.
func New(reason, text string) error { return &Class{reason, text} }

func (e *Class) Error() string { return e.text }

// Reason returns the class's CamelCase name.
func (e *Class) Reason() string { return e.reason }

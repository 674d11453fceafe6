package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	exitSuccess = 0
	exitFailed  = 1
	exitUsage   = 2
	// exitNegative is a check that found something missing, or an image that is not verified.
	exitNegative = 3
)

// inputError is bad usage or a bad input file.
type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

func badInput(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// reported ends a command that has already said what is wrong.
type reported struct{ status int }

func (reported) Error() string { return "" }

func exitStatus(err error) int {
	if r, ok := errors.AsType[reported](err); ok {
		return r.status
	}
	if _, ok := errors.AsType[inputError](err); ok || errors.Is(err, metadata.ErrInvalidReference) || errors.Is(err, metadata.ErrInvalidPullSecret) {
		return exitUsage
	}
	return exitFailed
}

// describeError words the library's errors for people who have flags, and not Go identifiers.
func describeError(err error) string {
	text := withoutHint(err)
	if lookup, ok := errors.AsType[*metadata.Error](err); ok && lookup.DigestOnlyRule != "" {
		return text + " (" + digestOnlyHint(lookup.DigestOnlyRule) + ")"
	}
	if advice := adviceFor(err); len(advice) > 0 {
		text += " (" + strings.Join(advice, "; ") + ")"
	}
	return text
}

func withoutHint(err error) string {
	text := err.Error()
	if lookup, ok := errors.AsType[*metadata.Error](err); ok {
		plain := *lookup
		plain.DigestOnlyRule = ""
		text = strings.Replace(text, lookup.Error(), plain.Error(), 1)
	}
	return printable.Text(text)
}

func digestOnlyHint(rule string) string {
	return "the rule for " + rule + " has mirrors for digests only: add a tag rule, name a digest, or pass --mirror-tags"
}

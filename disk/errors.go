package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

var (
	errSentEarlier = errclass.ErrSentEarlier
	errUnreadable  = errclass.ErrUnreadable
)

// failure is why something on disk is of no use. Its text names the tar or the directory that was
// opened and not the file in it, so that many images' failures can be reported as one.
type failure struct {
	// cause is one of package errclass's, or nil.
	class, cause error
	text         string
}

func (f *failure) Error() string { return f.text }

func (f *failure) Unwrap() error { return f.class }

func (f *failure) Is(target error) bool { return target == f.cause }

func nameOf(t tree) string { return printable.Short(t.path()) }

func invalid(format string, args ...any) error {
	return &failure{class: metadata.ErrInvalidContent, text: fmt.Sprintf(format, args...)}
}

func mismatch(what string, in tree) error {
	return &failure{metadata.ErrInvalidContent, errclass.ErrCorrupt, fmt.Sprintf("the %s in %s does not match its digest", what, nameOf(in))}
}

func wrongLength(in tree) error {
	return &failure{metadata.ErrNotFound, errclass.ErrCorrupt, fmt.Sprintf("the blob in %s has the wrong length", nameOf(in))}
}

func tooLarge(what string, in tree, limit int64) error {
	return invalid("the %s in %s is larger than the limit of %s", what, nameOf(in), printable.Limit(limit))
}

func leadsOutside(t tree) error {
	return invalid("a symbolic link is absolute or leads outside %s, and is not followed", nameOf(t))
}

func unreadable(in tree, err error) error {
	return &failure{class: errUnreadable, text: fmt.Sprintf("reading %s: %s", nameOf(in), reason(err))}
}

// reason returns an error's text without the path that package os puts in it.
func reason(err error) string { return printable.Short(withoutPath(err).Error()) }

func withoutPath(err error) error {
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		return inPath.Err
	}
	return err
}

// isUnreadable reports whether the system would not read something, which says nothing of what it holds.
func isUnreadable(err error) bool {
	_, isFromSystem := errors.AsType[syscall.Errno](err)
	return errors.Is(err, errUnreadable) || isFromSystem && !errors.Is(err, fs.ErrNotExist)
}

package failure

import (
	"errors"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/metadata"
)

// Verdict returns the class that is most useful to act on, among several places' failures, and
// the shortest delay that a Retry-After asked for.
func Verdict(failures []*Error) (retryAfter time.Duration, class error) {
	for _, f := range failures {
		if f.RetryAfter > 0 && (retryAfter == 0 || f.RetryAfter < retryAfter) {
			retryAfter = f.RetryAfter
		}
	}
	for _, class := range []error{
		metadata.ErrRateLimited, metadata.ErrUnavailable, // So that the caller tries again.
		metadata.ErrTLS, metadata.ErrInvalidPullSecret, metadata.ErrUnauthorized, metadata.ErrInvalidContent,
	} {
		if slices.ContainsFunc(failures, func(f *Error) bool { return errors.Is(f, class) }) {
			return retryAfter, class
		}
	}
	return 0, metadata.ErrNotFound
}

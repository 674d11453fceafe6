package metadata_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/metadata"
)

func TestErrorClasses(t *testing.T) {
	for _, test := range []struct {
		class     error
		reason    string
		retryable bool
	}{
		{metadata.ErrInvalidReference, "InvalidReference", false},
		{metadata.ErrInvalidPullSecret, "InvalidPullSecret", false},
		{metadata.ErrNotFound, "NotFound", false},
		{metadata.ErrUnauthorized, "Unauthorized", false},
		{metadata.ErrTLS, "TLS", false},
		{metadata.ErrRateLimited, "RateLimited", true},
		{metadata.ErrUnavailable, "Unavailable", true},
		{metadata.ErrNoMatchingPlatform, "NoMatchingPlatform", false},
		{metadata.ErrInvalidContent, "InvalidContent", false},
		{context.DeadlineExceeded, "DeadlineExceeded", true},
		{context.Canceled, "Canceled", false},
		{errors.New("other"), "Unknown", false},
	} {
		t.Run(test.reason, func(t *testing.T) {
			// An attempt's class must not show through.
			err := fmt.Errorf("wrapped: %w", &metadata.Error{Err: test.class, Attempts: []metadata.Attempt{{Err: metadata.ErrUnavailable}}})
			NewWithT(t).Expect(metadata.Reason(err)).To(Equal(test.reason))
			NewWithT(t).Expect(metadata.Retryable(err)).To(Equal(test.retryable))
		})
	}
	NewWithT(t).Expect(metadata.Reason(nil)).To(BeEmpty())
}

package failure_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

func TestAResponseIsClassedByItsStatus(t *testing.T) {
	for status, want := range map[int]struct {
		class     error
		transient bool
	}{
		204: {metadata.ErrInvalidContent, false}, 302: {metadata.ErrInvalidContent, false}, 400: {metadata.ErrInvalidContent, false},
		401: {metadata.ErrUnauthorized, false}, 403: {metadata.ErrUnauthorized, false}, 404: {metadata.ErrNotFound, false},
		408: {metadata.ErrUnavailable, true}, 429: {metadata.ErrRateLimited, true}, 500: {metadata.ErrUnavailable, true}, 503: {metadata.ErrUnavailable, true},
	} {
		got := failure.FromResponse(&http.Response{StatusCode: status, Status: "foreign"})
		NewWithT(t).Expect(got).To(And(MatchError(want.class), HaveField("Transient", want.transient), HaveField("Text", fmt.Sprint(status, " ", http.StatusText(status)))))
	}
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for header, want := range map[string]time.Duration{
			"7": 7 * time.Second, in(time.Minute): time.Minute, in(-time.Minute): 0, "-7": 0, "soon": 0, "": 0,
			"99999999999999999999": time.Duration(math.MaxInt64).Truncate(time.Second),
		} {
			resp := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {header}}}
			NewWithT(t).Expect(failure.FromResponse(resp).RetryAfter).To(Equal(want), header)
		}
	})
}

func TestATransportsErrorLosesItsURLAndItsPorts(t *testing.T) {
	port := &net.TCPAddr{IP: net.IPv6loopback, Port: 54321}
	for _, test := range []struct {
		err     error
		class   error
		contact failure.Contact
		text    string
	}{
		{&net.OpError{Op: "dial", Addr: port, Err: syscall.ECONNREFUSED}, metadata.ErrUnavailable, failure.Unreachable, "connection refused"},
		{&net.OpError{Op: "proxyconnect", Err: os.ErrDeadlineExceeded}, metadata.ErrUnavailable, failure.Unreachable, "proxy: timed out while connecting"},
		{&net.DNSError{Name: "m1.example", IsNotFound: true}, metadata.ErrUnavailable, failure.Unreachable, "no such host in DNS"},
		{&net.OpError{Op: "read", Source: port, Err: syscall.ECONNRESET}, metadata.ErrUnavailable, failure.Dropped, "the connection was dropped"},
		{io.ErrUnexpectedEOF, metadata.ErrUnavailable, failure.Dropped, "the connection was dropped"},
		{errors.New("malformed HTTP response \"\x1b[2J\""), metadata.ErrUnavailable, failure.Dropped, "the connection was dropped"},
		{x509.UnknownAuthorityError{}, metadata.ErrTLS, failure.Answered, "its certificate is signed by an unknown authority"},
		{x509.CertificateInvalidError{Reason: x509.Expired}, metadata.ErrTLS, failure.Answered, "its certificate has expired or is not yet valid"},
	} {
		got := failure.Of(&url.Error{Op: "Get", URL: "https://store.example/?signature=s3cr3t", Err: test.err})
		NewWithT(t).Expect(got).To(And(MatchError(test.class), HaveField("Contact", test.contact), HaveField("Text", test.text)))
	}
}

func TestTheVerdictIsTheClassThatIsMostUsefulToActOn(t *testing.T) {
	leastFirst := []error{
		metadata.ErrNotFound, metadata.ErrInvalidContent, metadata.ErrUnauthorized, metadata.ErrInvalidPullSecret,
		metadata.ErrTLS, metadata.ErrUnavailable, metadata.ErrRateLimited,
	}
	var failures []*failure.Error
	for _, class := range leastFirst {
		failures = slices.Insert(failures, len(failures)/2, &failure.Error{Class: class})
		_, got := failure.Verdict(failures)
		NewWithT(t).Expect(got).To(BeIdenticalTo(class))
	}
	failures[1].RetryAfter, failures[2].RetryAfter = time.Minute, time.Second
	retryAfter, _ := failure.Verdict(failures)
	NewWithT(t).Expect(retryAfter).To(Equal(time.Second), "the place that is back first")
}

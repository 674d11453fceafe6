package remote_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/auth"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// host is only a value, for a transport in memory.
const host = "m1.example"

type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, req)
	return w.Result(), nil
}

// servedBy returns the repository mirror/release at a registry that asks for no login.
func servedBy(t *testing.T, handler http.HandlerFunc) *remote.Repository {
	memory := budget.New(1 << 20)
	base, err := transport.New(transport.Config{Base: handlerTransport(handler), ResponseTimeout: time.Hour}, transport.Trust{}, memory)
	NewWithT(t).Expect(err).To(Succeed())
	monitor := health.NewMonitor(health.Settings{HedgeDelay: time.Hour, ResponseTimeout: time.Hour, MaxPerHost: 1}, base, memory)
	place := address.Place{Endpoint: address.Endpoint{Host: host}, Repository: "mirror/release"}
	attempt := monitor.NewAttempt(t.Context(), health.Subject{Place: place}, health.FirstChoice, nil)
	t.Cleanup(func() { attempt.End(nil) })
	anonymous := &pullsecret.Credential{Logins: func(string, string) ([]pullsecret.Login, error) { return nil, nil }}
	return remote.NewRepository(auth.NewClient(auth.Config{Transport: base}, memory), attempt, anonymous, false, &remote.Progress{})
}

func TestAManifestIsVerified(t *testing.T) {
	const raw = `{"schemaVersion":2,"manifests":[]}`
	right, other := digest.FromString(raw), digest.FromString("other")
	for name, test := range map[string]struct {
		// asked is empty for the tag. knownAs is the one digest that the registry serves the bytes by.
		asked, header, knownAs, want digest.Digest
	}{
		"by the digest that was asked for":             {asked: right, header: other, knownAs: right, want: right},
		"with that digest's own algorithm":             {asked: digest.SHA512.FromString(raw), knownAs: digest.SHA512.FromString(raw), want: digest.SHA512.FromString(raw)},
		"other bytes are corrupt":                      {asked: other, header: other, knownAs: other},
		"in any algorithm":                             {asked: digest.SHA512.FromString("other"), knownAs: digest.SHA512.FromString("other")},
		"a tag's digest is that of its bytes":          {header: "../../junk", want: right},
		"a wrong header is outranked by a second read": {header: other, knownAs: right, want: right},
		"bytes that the registry disowns are corrupt":  {header: other, knownAs: other},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := servedBy(t, func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Docker-Content-Digest", string(test.header))
				if name := path.Base(req.URL.Path); name != "v1" && name != string(test.knownAs) {
					w.WriteHeader(http.StatusNotFound)
				}
				fmt.Fprint(w, raw)
			}).Manifest(t.Context(), "v1", test.asked)
			if test.want == "" {
				NewWithT(t).Expect(err).To(And(MatchError(metadata.ErrInvalidContent), MatchError(errclass.ErrCorrupt)))
			} else {
				NewWithT(t).Expect(got, err).To(HaveField("Digest", test.want))
			}
		})
	}
}

func TestABlobIsReadFromAnOffsetWhateverBecomesOfTheRange(t *testing.T) {
	const blob = "0123456789"
	for name, answerRange := range map[string]http.HandlerFunc{
		"it is honoured": func(w http.ResponseWriter, req *http.Request) {
			http.ServeContent(w, req, "", time.Time{}, strings.NewReader(blob))
		},
		"it is ignored": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, blob) },
		"it is refused": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestedRangeNotSatisfiable) },
		"another is sent": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Range", "bytes 8-9/10")
			w.WriteHeader(http.StatusPartialContent)
			fmt.Fprint(w, blob[8:])
		},
	} {
		t.Run(name, func(t *testing.T) {
			body, err := servedBy(t, func(w http.ResponseWriter, req *http.Request) {
				if req.Header.Get("Range") == "" {
					fmt.Fprint(w, blob)
				} else {
					answerRange(w, req)
				}
			}).OpenBlob(t.Context(), digest.FromString(blob), int64(len(blob)), 4, 0)
			NewWithT(t).Expect(err).To(Succeed())
			defer body.Close()
			NewWithT(t).Expect(io.ReadAll(body)).To(BeEquivalentTo(blob[4:]))
		})
	}
}

package registryclient_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

// Every host here is only a value, for a transport in memory.
const (
	source = "source.example/ocp/release"
	m1     = "m1.example/mirror/release"
	m2     = "m2.example/mirror/release"
	tagged = source + ":v1"

	m1Host, m2Host, sourceHost = "m1.example", "m2.example", "source.example"

	ttl = 5 * time.Minute
)

// inBubble runs a test on synctest's clock, which also fails it if a goroutine is left.
func inBubble(t *testing.T, name string, test func(t *testing.T, g *WithT)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, NewWithT(t)) })
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// multiArch has this machine's platform, and others.
func multiArch(version string) []fake.Image {
	var images []fake.Image
	for _, arch := range slices.Compact(slices.Sorted(slices.Values([]string{"amd64", "arm64", "ppc64le", "s390x", runtime.GOARCH}))) {
		images = append(images, fake.Image{Platform: "linux/" + arch, Labels: map[string]string{"version": version}})
	}
	return images
}

func mirrorsOf(locations ...string) *mirror.Set {
	return must(mirror.New(mirror.FromMap(map[string][]string{source: locations})...))
}

// site is a release on two mirrors, with a source that cannot be reached.
type site struct {
	*fake.Registry
	client *registryclient.Client
	index  digest.Digest
}

func newSite(opts ...registryclient.Option) *site {
	s := &site{Registry: fake.NewRegistry()}
	s.index = s.AddIndex(m1+":v1", multiArch("1")...)
	s.Copy(m1, m2)
	s.client = s.Client(append([]registryclient.Option{registryclient.WithMirrors(mirrorsOf(m1, m2))}, opts...)...)
	return s
}

// servedBy returns the host that GetDigest gives.
func (s *site) servedBy(t *testing.T, imageRef string, pullSecret []byte, opts ...metadata.Option) (string, error) {
	_, location, err := s.client.GetDigest(t.Context(), imageRef, pullSecret, opts...)
	return location.Registry, err
}

func hostsOf(requests []fake.Request) []string {
	hosts := []string{}
	for _, r := range requests {
		hosts = append(hosts, r.Host)
	}
	return hosts
}

// ofKind leaves out other requests, such as canaries, whose timing races with a hedge.
func ofKind(kind fake.RequestKind, requests []fake.Request) []fake.Request {
	return slices.DeleteFunc(requests, func(r fake.Request) bool { return r.Kind != kind })
}

// summaryOf gives each request as "GET manifest 200".
func summaryOf(requests []fake.Request) []string {
	summary := []string{}
	for _, r := range requests {
		summary = append(summary, fmt.Sprintf("%s %s %d", r.Method, r.Kind, r.Status))
	}
	return summary
}

func forPlatform(s string) metadata.Option {
	return metadata.ForPlatform(must(metadata.ParsePlatform(s)))
}

func lookupError(err error) *metadata.Error {
	typed, _ := errors.AsType[*metadata.Error](err)
	return typed
}

func errorOf[T any](_ T, err error) error { return err }

func timed(do func()) time.Duration {
	started := time.Now()
	do()
	return time.Since(started)
}

// entryFor adds an image without a tag, and returns an index entry for it that claims a platform.
func entryFor(r *fake.Registry, repository string, image fake.Image, claimed *ocispec.Platform) ocispec.Descriptor {
	scratch := fake.NewRegistry()
	m := must(scratch.Client().GetManifest(context.Background(), repository+"@"+string(scratch.AddImage(repository, image)), nil))
	r.AddImage(repository, image)
	m.Descriptor.Platform = claimed
	return m.Descriptor
}

func addIndexOf(r *fake.Registry, ref string, entries ...ocispec.Descriptor) ocispec.Descriptor {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: entries}
	return r.AddManifest(ref, index.MediaType, must(json.Marshal(index)))
}

func secretFor(key, user, password string) []byte {
	return fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, key, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// intercepting returns a client whose requests go to a handler first, and on to the registry if it
// returns false.
func intercepting(r *fake.Registry, handle func(http.ResponseWriter, *http.Request) bool, opts ...registryclient.Option) *registryclient.Client {
	return r.Client(append(opts, registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if w := httptest.NewRecorder(); handle(w, req) {
			return w.Result(), nil
		}
		return r.Transport().RoundTrip(req)
	})))...)
}

// editing returns a client that sees the registry's answers after edit has.
func editing(r *fake.Registry, edit func(*http.Request, *http.Response), opts ...registryclient.Option) *registryclient.Client {
	return r.Client(append(opts, registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := r.Transport().RoundTrip(req)
		if err == nil {
			edit(req, resp)
		}
		return resp, err
	})))...)
}

// bare strips a request of its login, for a handler that has checked it and leaves the rest to a
// public registry.
func bare(req *http.Request) bool {
	req.Header.Del("Authorization")
	return false
}

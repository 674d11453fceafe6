package cache_test

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient/internal/auth"
	"github.com/releasemeta/releasemeta/registryclient/internal/cache"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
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

// site is a release on two mirrors, with a source that cannot be reached.
type site struct {
	*fake.Registry
	client *resolve.Provider
	index  digest.Digest
}

// newSite returns a site whose cache follows a rule with some of the mirrors.
func newSite(mirrors ...string) *site {
	s := &site{Registry: fake.NewRegistry()}
	s.index = s.AddIndex(m1+":v1", fake.Image{Platform: "amd64"}, fake.Image{Platform: "arm64"}, fake.Image{Platform: "ppc64le"}, fake.Image{Platform: "s390x"})
	s.Copy(m1, m2)

	memory := budget.New(1 << 20)
	settings := health.Settings{HedgeDelay: time.Second, ResponseTimeout: 30 * time.Second, Cooldown: 30 * time.Second, MaxPerHost: 16}
	base := must(transport.New(transport.Config{Base: s.Transport(), ResponseTimeout: settings.ResponseTimeout}, transport.Trust{}, memory))
	places := &failover.Client{
		Health: health.NewMonitor(settings, base, memory), Auth: auth.NewClient(auth.Config{Transport: base}, memory),
		Tries: 3, Logger: slog.New(slog.DiscardHandler),
	}
	rules := must(mirror.New(mirror.FromMap(map[string][]string{source: mirrors})...))
	s.client = &resolve.Provider{Store: cache.New(cache.Config{Failover: places, TTL: ttl, StaleFor: time.Hour}, memory).Store(rules)}
	return s
}

// servedBy returns the host that GetDigest gives.
func (s *site) servedBy(t *testing.T, imageRef string, pullSecret []byte, opts ...metadata.Option) (string, error) {
	_, location, err := s.client.GetDigest(t.Context(), imageRef, pullSecret, opts...)
	return location.Registry, err
}

func errorOf[T any](_ T, err error) error { return err }

func timed(do func()) time.Duration {
	started := time.Now()
	do()
	return time.Since(started)
}

package registryclient_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestObserver(t *testing.T) {
	inBubble(t, "there is one event for each look-up and each request", func(t *testing.T, g *WithT) {
		var lookups []registryclient.LookupEvent
		var requests []registryclient.RequestEvent
		s := newSite(onlyM1(), registryclient.WithTries(1), registryclient.WithObserver(registryclient.Observer{
			Lookup:  func(_ context.Context, e registryclient.LookupEvent) { lookups = append(lookups, e) },
			Request: func(_ context.Context, e registryclient.RequestEvent) { requests = append(requests, e) },
		}))
		secret := s.RequireLogin(m1Host)
		s.Delay(m1Host, time.Millisecond)
		must(s.client.GetManifest(t.Context(), tagged, secret))
		must(s.servedBy(t, tagged, secret))
		time.Sleep(ttl)
		s.Fail(m1Host, fake.Status(503).When(func(r fake.Request) bool { return r.Kind == fake.ManifestRequest }))
		must(s.client.GetOverride(t.Context(), tagged, secret))
		g.Expect(errorOf(s.client.ImageMetadata(t.Context(), source+":v2", secret))).To(HaveOccurred())
		g.Expect(errorOf(s.client.GetMetadata(t.Context(), "NOT VALID", secret))).To(HaveOccurred())

		const ms = time.Millisecond
		g.Expect(lookups).To(Equal([]registryclient.LookupEvent{
			{Operation: "GetManifest", Host: m1Host, Cache: registryclient.CacheMiss, Duration: 3 * ms},
			{Operation: "GetDigest", Host: m1Host, Cache: registryclient.CacheHit},
			{Operation: "GetOverride", Host: m1Host, Cache: registryclient.CacheStale, Duration: 2 * ms},
			{Operation: "ImageMetadata", Host: sourceHost, Cache: registryclient.CacheMiss, Duration: ms, Reason: "Unavailable"},
			{Operation: "GetMetadata", Cache: registryclient.CacheMiss, Reason: "InvalidReference"},
		}))
		g.Expect(requests).To(HaveLen(len(s.Requests())))
		g.Expect(requests[:6]).To(Equal([]registryclient.RequestEvent{
			{Operation: "manifest", Method: "GET", Host: m1Host, Status: 401, Duration: ms, Reason: "Unauthorized"},
			{Operation: "token", Method: "GET", Host: m1Host, Status: 200, Duration: ms},
			{Operation: "manifest", Method: "GET", Host: m1Host, Status: 200, Duration: ms},
			{Operation: "token", Method: "GET", Host: m1Host, Status: 200, Duration: ms},
			{Operation: "manifest", Method: "HEAD", Host: m1Host, Status: 503, Duration: ms, Reason: "Unavailable"},
			{Operation: "manifest", Method: "GET", Host: sourceHost, Reason: "Unavailable"},
		}))
	})

	inBubble(t, "the log explains each choice of mirror, and holds no secret", func(t *testing.T, g *WithT) {
		var log bytes.Buffer
		s := newSite(registryclient.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
		secret, names := s.RequireLogin(m2Host), s.addImages(1)
		s.RedirectBlobs(m2Host, "store.example")
		s.Fail(m1Host, fake.Hang())
		must(s.client.ImageMetadata(t.Context(), tagged, secret))
		must(s.servedBy(t, names[0], secret))
		synctest.Wait()

		g.Expect(log.String()).To(MatchRegexp(fmt.Sprintf(`(?s)candidates image=%s rule=%s.*asking location=%s.*silent location=%[3]s.*served location=%s.*put behind the other mirrors" location=%[3]s`,
			tagged, source, m1, m2)))
		g.Expect(log.String()).NotTo(MatchRegexp(`password|token-\d|signature|Bearer|dXNlci`))
	})
}

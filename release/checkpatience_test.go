package release_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// check checks the first mirror with a new client, which reaches it through transport.
func (f *fleet) check(t *testing.T, transport http.RoundTripper, options release.CheckOptions, opts ...registryclient.Option) *release.Report {
	client := f.Client(append(opts, registryclient.WithTransport(transport))...)
	return must(release.Check(t.Context(), client, nil, m1+":v1", f.secrets[0], options))
}

// failMidway begins a fault at the mirror's nth request, and ends it after a time. It returns the requests that it hit.
func (f *fleet) failMidway(nth int, fault fake.Fault, length time.Duration) (hits func() int) {
	var seen, hit int
	var end time.Time
	f.Fail("m1.example", fault.When(func(fake.Request) bool {
		if seen++; seen == nth {
			end = time.Now().Add(length)
		}
		if !time.Now().Before(end) {
			return false
		}
		hit++
		return true
	}))
	return func() int { return hit }
}

func TestACheckOutlivesAHiccup(t *testing.T) {
	for _, c := range []struct {
		name   string
		fault  fake.Fault
		length time.Duration
	}{
		{"refused connections", fake.Refuse(), 300 * time.Millisecond},
		{"refused connections", fake.Refuse(), 20 * time.Second},
		{"refused connections", fake.Refuse(), 50 * time.Second},
		{"503", fake.Status(503), 3 * time.Second},
		{"502", fake.Status(502), 20 * time.Second},
		{"429 with Retry-After: 10", fake.RateLimit(10 * time.Second), time.Millisecond},
		{"503 with Retry-After: 10", fake.Unavailable(10 * time.Second), time.Millisecond},
		{"silence", fake.Hang(), time.Second},
		{"bodies that end half way", fake.CutBody(), 3 * time.Second},
	} {
		// The fault meets the login, the release's own layer, the components' manifests or their blobs.
		for _, nth := range []int{2, 4, 5, 50, 250} {
			for _, deep := range []bool{false, true} {
				inBubble(t, fmt.Sprintf("%s for %v from request %d (deep: %v)", c.name, c.length, nth, deep), func(t *testing.T, g *WithT) {
					f := newFleet(t, 1, numbered(100)...)
					hits := f.failMidway(nth, c.fault, c.length)
					g.Expect(findings(f.check(t, f.Transport(), release.CheckOptions{Deep: deep}))).To(And(HaveLen(101), HaveEach("present")))
					g.Expect(hits()).To(BeNumerically(">", 0))
				})
			}
		}
		inBubble(t, fmt.Sprintf("%s for %v among 1,000 images", c.name, c.length), func(t *testing.T, g *WithT) {
			f := newFleet(t, 1, numbered(999)...)
			hits := f.failMidway(500, c.fault, c.length)
			g.Expect(findings(f.check(t, f.Transport(), release.CheckOptions{}))).To(And(HaveLen(1000), HaveEach("present")))
			g.Expect(hits()).To(BeNumerically(">", 0))
		})
	}
}

func TestACheckGivesUp(t *testing.T) {
	const forever = 24 * time.Hour
	timedCheck := func(t *testing.T, f *fleet, opts ...registryclient.Option) (release.Status, time.Duration) {
		start := time.Now()
		return f.check(t, f.Transport(), release.CheckOptions{}, opts...).Status(), time.Since(start)
	}
	for name, fault := range map[string]fake.Fault{"refuses": fake.Refuse(), "answers 503": fake.Status(503), "hangs": fake.Hang()} {
		inBubble(t, "after a minute at a mirror that "+name+", and not after a minute for each image", func(t *testing.T, g *WithT) {
			f := newFleet(t, 1, numbered(500)...)
			hits := f.failMidway(50, fault, forever)
			status, took := timedCheck(t, f)
			g.Expect(status).To(Equal(release.Unknown))
			g.Expect(took).To(BeNumerically("~", 80*time.Second, 20*time.Second))
			g.Expect(hits()).To(BeNumerically(">", 0))
		})
	}
	inBubble(t, "at once at a mirror that has never answered", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1, "a")
		f.Fail("m1.example", fake.Refuse())
		status, took := timedCheck(t, f)
		g.Expect(status).To(Equal(release.Unknown))
		g.Expect(took).To(BeNumerically("<", 2*time.Second))
	})
	inBubble(t, "at once with a client that is told not to retry", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1, numbered(100)...)
		f.failMidway(50, fake.Status(503), forever)
		status, took := timedCheck(t, f, registryclient.WithTries(1))
		g.Expect(status).To(Equal(release.Unknown))
		g.Expect(took).To(BeNumerically("<", 3*time.Second))
	})
}

func TestACheckSaysWhatItWaitsFor(t *testing.T) {
	inBubble(t, "and that the wait is over", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1, numbered(100)...)
		f.failMidway(50, fake.Status(503), 10*time.Second)
		var registries []string
		var causes []error
		f.check(t, f.Transport(), release.CheckOptions{Waiting: func(registry string, cause error) {
			registries, causes = append(registries, registry), append(causes, cause)
		}})
		g.Expect(registries[0]).To(Equal("m1.example"))
		g.Expect(causes[0]).To(And(MatchError(metadata.ErrUnavailable), MatchError(ContainSubstring("503"))))
		g.Expect(causes[len(causes)-1]).To(Succeed())
	})
	inBubble(t, "and nothing if all is well", func(t *testing.T, _ *WithT) {
		f := newFleet(t, 1, numbered(100)...)
		f.check(t, f.Transport(), release.CheckOptions{Waiting: func(registry string, cause error) { t.Errorf("waiting for %s: %v", registry, cause) }})
	})
}

func TestTheConcurrencyOfACheck(t *testing.T) {
	for concurrency, want := range map[int]int{0: 64, 1: 1, 5: 5, 30: 30} {
		for _, deep := range []bool{false, true} {
			inBubble(t, fmt.Sprintf("%d has up to %d requests in flight (deep: %v)", concurrency, want, deep), func(t *testing.T, g *WithT) {
				f := newFleet(t, 1, numbered(100)...)
				most := 0
				counter := &testnet.Limiter{Next: f.Transport(), Limit: func(serving int) bool {
					most = max(most, serving+1)
					return true
				}}
				g.Expect(f.check(t, counter, release.CheckOptions{Concurrency: concurrency, Deep: deep}).Status()).To(Equal(release.Present))
				g.Expect(most).To(Equal(want))
			})
		}
	}
	inBubble(t, "must not be negative", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1)
		g.Expect(release.Check(t.Context(), f.client, nil, m1+":v1", nil, release.CheckOptions{Concurrency: -1})).Error().To(MatchError(ContainSubstring("Concurrency")))
	})
}

// slowBody brings a byte each pause.
type slowBody struct {
	io.ReadCloser
	pause   time.Duration
	onClose func()
}

func (b *slowBody) Read(p []byte) (int, error) {
	time.Sleep(b.pause)
	return b.ReadCloser.Read(p[:min(1, len(p))])
}

func (b *slowBody) Close() error {
	b.onClose()
	return b.ReadCloser.Close()
}

func TestADeepCheckOfLayersThatTakeLongerThanItsPatience(t *testing.T) {
	for _, c := range []struct{ concurrency, allowed, wantMost int }{{0, 10, 10}, {0, 99, 16}, {32, 99, 16}, {128, 99, 32}} {
		inBubble(t, fmt.Sprintf("%+v", c), func(t *testing.T, g *WithT) {
			f := newFleet(t, 1, numbered(60)...)
			var mu sync.Mutex
			open, most := 0, 0
			limited := roundTripFunc(func(req *http.Request) (*http.Response, error) {
				resp, err := f.Transport().RoundTrip(req)
				if err != nil || resp.StatusCode != http.StatusOK || !strings.Contains(req.URL.Path, "/blobs/") {
					return resp, err
				}
				mu.Lock()
				defer mu.Unlock()
				if open == c.allowed {
					return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
				}
				open++
				most = max(most, open)
				resp.Body = &slowBody{resp.Body, 90 * time.Second / time.Duration(resp.ContentLength), sync.OnceFunc(func() {
					mu.Lock()
					defer mu.Unlock()
					open--
				})}
				return resp, nil
			})
			report := f.check(t, limited, release.CheckOptions{Deep: true, Concurrency: c.concurrency}, registryclient.WithResponseTimeout(10*time.Minute))
			g.Expect(findings(report)).To(HaveEach("present"))
			g.Expect(most).To(Equal(c.wantMost))
		})
	}
}

package release_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// limiter reports whether a request may pass now.
type limiter func() bool

func tokenBucket(perSecond, burst float64) limiter {
	tokens, last := burst, time.Now()
	return func() bool {
		tokens, last = min(tokens+time.Since(last).Seconds()*perSecond, burst), time.Now()
		if tokens < 1 {
			return false
		}
		tokens--
		return true
	}
}

func fixedWindow(perSecond int) limiter {
	var window int64
	var used int
	return func() bool {
		if now := time.Now().Unix(); now != window {
			window, used = now, 0
		}
		used++
		return used <= perSecond
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestACheckOfAMirrorWithARateLimit(t *testing.T) {
	for _, perSecond := range []int{50, 100, 300} {
		for kind, newLimiter := range map[string]func() limiter{
			"in each second": func() limiter { return fixedWindow(perSecond) },
			"with no burst":  func() limiter { return tokenBucket(float64(perSecond), 1) },
		} {
			for _, retryAfter := range []string{"", "1"} {
				inBubble(t, fmt.Sprintf("of %d %s and Retry-After %q finds it whole", perSecond, kind, retryAfter), func(t *testing.T, g *WithT) {
					f, allow := newFleet(t, 1, numbered(190)...), newLimiter()
					var limiting sync.Mutex
					limited := 0
					client := f.Client(registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
						limiting.Lock()
						allowed := allow()
						if !allowed {
							limited++
						}
						limiting.Unlock()
						if allowed {
							return f.Transport().RoundTrip(req)
						}
						time.Sleep(latency)
						w := httptest.NewRecorder()
						w.Header().Set("Retry-After", retryAfter)
						w.WriteHeader(http.StatusTooManyRequests)
						return w.Result(), nil
					})))
					report := must(release.Check(t.Context(), client, nil, m1+":v1", f.secrets[0], release.CheckOptions{}))
					g.Expect(findings(report)).To(And(HaveLen(191), HaveEach("present")))
					g.Expect(limited).To(BeNumerically(">", 0))
				})
			}
		}
	}
}

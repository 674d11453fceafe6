package failover_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
)

// script has what each place answers to each try. Its last answer repeats, and a place with none serves.
type script map[string][]*failure.Error

var (
	notFound    = status(http.StatusNotFound)
	unavailable = status(http.StatusBadGateway)
	noRoute     = failure.Of(&net.DNSError{IsNotFound: true})
	// hangs says nothing for a minute.
	hangs = failure.ErrNoAnswer
)

func status(code int) *failure.Error { return failure.FromResponse(&http.Response{StatusCode: code}) }

func retryAfter(delay time.Duration) *failure.Error {
	f := status(http.StatusTooManyRequests)
	f.RetryAfter = delay
	return f
}

// run searches m1, m2 and the source. It returns the places in the order in which they were asked.
func (s script) run(ctx context.Context) (asked []string, verdict error) {
	client := &failover.Client{
		Health: health.NewMonitor(health.Settings{HedgeDelay: time.Second, ResponseTimeout: time.Minute, MaxPerHost: 8}, nil, budget.New(1<<20)),
		Tries:  3, Logger: slog.New(slog.DiscardHandler),
	}
	plan := failover.Plan{Credential: &pullsecret.Credential{}, Target: failover.Target{Tag: "v1"}}
	for rank, host := range []string{"m1", "m2", "source"} {
		place := address.Place{Endpoint: address.Endpoint{Host: host}, Repository: "app"}
		plan.Candidates = append(plan.Candidates, failover.Candidate{Place: place, Registry: host, Mirror: host != "source", Rank: rank})
	}
	var mu sync.Mutex
	tries := map[string]int{}
	next := func(host string) *failure.Error {
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, host)
		tries[host]++
		if len(s[host]) == 0 {
			return nil
		}
		return s[host][min(tries[host], len(s[host]))-1]
	}
	search := client.NewSearch(plan)
	_, _, ok := failover.Do(ctx, search, func(ctx context.Context, repository *remote.Repository) (none struct{}, err error) {
		answer := next(repository.Place().Host)
		if answer == hangs {
			select {
			case <-time.After(time.Minute):
			case <-ctx.Done():
			}
		}
		if answer != nil {
			return none, answer
		}
		return none, nil
	})
	if !ok {
		return asked, search.Verdict("app", ctx.Err())
	}
	return asked, nil
}

func TestWhichPlacesAreAsked(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	for _, test := range []struct {
		name     string
		script   script
		deadline time.Duration
		asked    string
		// took is the least and the most, since retries have jitter.
		took [2]time.Duration
		want error
	}{
		{name: "the first that serves is the last", asked: "m1"},
		{name: "a failure leads to the next at once", script: script{"m1": {unavailable}, "m2": {notFound}}, asked: "m1 m2 source"},
		{name: "a silent mirror is hedged with the next", script: script{"m1": {hangs}}, asked: "m1 m2", took: [2]time.Duration{s, s}},
		{name: "but not with the source", script: script{"m1": {notFound}, "m2": {hangs}}, asked: "m1 m2 source", took: [2]time.Duration{60 * s, 60 * s}},
		{
			name: "a transient failure is tried again once all have had a turn", script: script{"m1": {unavailable, nil}, "m2": {notFound}, "source": {notFound}},
			asked: "m1 m2 source m1", took: [2]time.Duration{100 * ms, 200 * ms},
		},
		{
			name: "or once the others are silent", script: script{"m1": {unavailable, nil}, "m2": {notFound}, "source": {hangs}},
			asked: "m1 m2 source m1", took: [2]time.Duration{s, s},
		},
		{
			name: "or have had a third of a short deadline", script: script{"m1": {unavailable, nil}, "m2": {hangs}}, deadline: 900 * ms,
			asked: "m1 m2 m1", took: [2]time.Duration{300 * ms, 300 * ms},
		},
		{
			name: "the source's retry does not hedge a mirror", script: script{"m1": {unavailable, hangs}, "m2": {notFound}, "source": {unavailable, nil}},
			asked: "m1 m2 source m1 source", took: [2]time.Duration{60 * s, 61 * s},
		},
		{
			name: "tries that were used up beside a silent place are followed by one more", script: script{"m1": {unavailable}, "m2": {notFound}, "source": {hangs}},
			asked: "m1 m2 source m1 m1 m1", took: [2]time.Duration{60 * s, 60 * s}, want: metadata.ErrUnavailable,
		},
		{
			name: "a retry that hangs holds back nobody", script: script{"m1": {unavailable, hangs}, "m2": {hangs}},
			asked: "m1 m2 m1 source", took: [2]time.Duration{60 * s, 60 * s},
		},
		{
			name: "places that fail together are tried again in their order", script: script{"m1": {unavailable}, "m2": {unavailable}, "source": {notFound}},
			asked: "m1 m2 source m1 m2 m1 m2", took: [2]time.Duration{300 * ms, 600 * ms}, want: metadata.ErrUnavailable,
		},
		{
			name: "a place gets three tries, and decides the verdict", script: script{"m1": {unavailable}, "m2": {notFound}, "source": {notFound}},
			asked: "m1 m2 source m1 m1", took: [2]time.Duration{300 * ms, 600 * ms}, want: metadata.ErrUnavailable,
		},
		{
			name: "a source beyond an air gap gets no retry, and no say", script: script{"m1": {notFound}, "m2": {notFound}, "source": {noRoute}},
			asked: "m1 m2 source", want: metadata.ErrNotFound,
		},
		{
			name: "a short Retry-After is waited out", script: script{"m1": {retryAfter(3 * s), nil}, "m2": {notFound}, "source": {noRoute}},
			asked: "m1 m2 source m1", took: [2]time.Duration{3 * s, 3 * s},
		},
		{
			name: "unless the caller's deadline comes first", script: script{"m1": {retryAfter(3 * s), nil}, "m2": {notFound}, "source": {noRoute}}, deadline: 2 * s,
			asked: "m1 m2 source", want: metadata.ErrRateLimited,
		},
		{
			name: "a long one is left to the caller", script: script{"m1": {retryAfter(6 * s), nil}, "m2": {notFound}, "source": {noRoute}},
			asked: "m1 m2 source", want: metadata.ErrRateLimited,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, started := NewWithT(t), time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(test.deadline, time.Hour))
				defer cancel()
				asked, verdict := test.script.run(ctx)
				g.Expect(strings.Join(asked, " ")).To(Equal(test.asked))
				g.Expect(time.Since(started)).To(And(BeNumerically(">=", test.took[0]), BeNumerically("<=", test.took[1])))
				g.Expect(errors.Is(verdict, test.want)).To(BeTrue(), "%v", verdict)
			})
		})
	}
}

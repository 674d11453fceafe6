package registryclient_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

var full = flag.Bool("full", false, "run 1,000 seeds of the simulation, and the largest fleets at their full size")

const (
	latency    = 20 * time.Millisecond
	hedgeDelay = time.Second
	timeout    = 30 * time.Second
	cooldown   = 30 * time.Second
	tokenSize  = 1500

	// stuck is a repository on the first mirror that tests break.
	stuck = m1Host + "/team/stuck"
)

// fleet is a site as many tenants meet it: its hosts are 20 ms away, and its tokens have 1.5 kB.
type fleet struct {
	*site
	tokenLife time.Duration
	// hungLogins has the Authorization headers whose token requests hang.
	hungLogins sync.Map
	// everyLoginHangs spares only the token requests that have no login.
	everyLoginHangs atomic.Bool
}

func newFleet(opts ...registryclient.Option) *fleet {
	f := &fleet{site: newSite(), tokenLife: 5 * time.Minute}
	f.Delay(m1Host, latency)
	f.Delay(m2Host, latency)
	f.client = f.Client(append([]registryclient.Option{registryclient.WithMirrors(mirrorsOf(m1, m2)), registryclient.WithTransport(f)}, opts...)...)
	return f
}

func (f *fleet) RoundTrip(req *http.Request) (*http.Response, error) {
	authorization := req.Header.Get("Authorization")
	if _, hung := f.hungLogins.Load(authorization); hung || f.everyLoginHangs.Load() && strings.HasPrefix(authorization, "Basic") {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	if authorization != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", strings.TrimRight(authorization, "~"))
	}
	resp, err := f.Transport().RoundTrip(req)
	if err == nil && req.URL.Path == "/token" && resp.StatusCode == http.StatusOK {
		var reply struct{ Token string }
		must(0, json.NewDecoder(resp.Body).Decode(&reply))
		body := fmt.Appendf(nil, `{"token":"%s%s","expires_in":%.0f}`, reply.Token, strings.Repeat("~", tokenSize), f.tokenLife.Seconds())
		resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		resp.Header.Del("Content-Length")
	}
	return resp, err
}

// tenant returns a new pull secret of about 3 kB, which opens both mirrors.
func (f *fleet) tenant() []byte {
	return padded(must(registryclient.MergePullSecrets(f.RequireLogin(m1Host), f.RequireLogin(m2Host))), 0)
}

func (f *fleet) tenants(n int) [][]byte {
	secrets := make([][]byte, n)
	for i := range secrets {
		secrets[i] = f.tenant()
	}
	return secrets
}

func (f *fleet) hangLoginOf(pullSecret []byte) {
	f.hungLogins.Store(basicHeader(pullSecret, m1Host), true)
}

// basicHeader returns the Authorization header that a pull secret sends to a host's token service.
func basicHeader(pullSecret []byte, host string) string {
	var parsed struct {
		Auths map[string]struct{ Auth string }
	}
	must(0, json.Unmarshal(pullSecret, &parsed))
	return "Basic " + parsed.Auths[host].Auth
}

// call is how one look-up went.
type call struct {
	*metadata.Manifest
	Err  error
	Took time.Duration
}

func (c call) Fresh() bool { return c.Err == nil && !c.Stale }

func (c call) Host() string {
	if c.Err != nil {
		return c.Err.Error()
	}
	return c.Location.Registry
}

// get reads an image's manifest and config. A deadline of 0 is none.
func (s *site) get(imageRef string, pullSecret []byte, deadline time.Duration, opts ...metadata.Option) (c call) {
	ctx := context.Background()
	if deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, deadline)
		defer cancel()
	}
	c.Took = timed(func() {
		var image *metadata.Image
		if image, c.Err = s.client.GetMetadata(ctx, imageRef, pullSecret, opts...); c.Err == nil {
			c.Manifest = image.Manifest
		}
	})
	return c
}

// pass has ten workers look the tag up for each tenant, as an operator's resync does.
func (s *site) pass(tenants [][]byte, deadline time.Duration) (calls []call, took time.Duration) {
	calls = make([]call, len(tenants))
	took = timed(func() {
		async.For(len(tenants), 10, func(i int) { calls[i] = s.get(tagged, tenants[i], deadline) })
	})
	return calls, took
}

// every starts do at an interval, without waiting for the last, and then waits for them all.
func every(interval, lasting time.Duration, do func()) {
	var running sync.WaitGroup
	for range lasting / interval {
		running.Go(do)
		time.Sleep(interval)
	}
	running.Wait()
}

// meanwhile starts do, and returns a function that waits for it.
func meanwhile(do func()) (wait func()) {
	var running sync.WaitGroup
	running.Go(do)
	return running.Wait
}

func countFresh(calls []call) (n int) {
	for _, c := range calls {
		if c.Fresh() {
			n++
		}
	}
	return n
}

func forKind(kind fake.RequestKind) func(fake.Request) bool {
	return func(r fake.Request) bool { return r.Kind == kind }
}

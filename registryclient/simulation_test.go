package registryclient_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

const (
	simTenants = 6
	// simShared is the number of the repository that all tenants may read. Each also has its own.
	simShared = simTenants
	simTTL    = 20 * time.Second
	simLength = 6 * time.Minute
	// aftermath is how long a fault touches the calls in its scope after it has ended.
	aftermath = simTTL + cooldown + timeout
	// workable deadlines leave room for two hedge delays beside a healthy call.
	workable = 5 * time.Second
)

// simulation is a site drawn from a seed: a preferred mirror, perhaps a second that lags behind it,
// and a forbidden source. Tenants make calls while faults come and go. Some sites churn instead.
type simulation struct {
	*fake.Registry
	client  *registryclient.Client
	network *pipeNetwork
	hosts   []string
	latency time.Duration
	secrets [][]byte
	// indexes has each repository's two versions, the older first, and versions every index's label.
	indexes  [][2]digest.Digest
	versions map[digest.Digest]string
	// churn is nil unless the site churns.
	churn *churn

	mu     sync.Mutex
	faults []*simFault
	calls  []simCall
	// tenantOf has the tenant of each login and token, by its Authorization header.
	tenantOf map[string]int
}

// simCall is one tenant's call, and how it went.
type simCall struct {
	tenant, repository int
	imageRef           string
	deadline           time.Duration
	// isCancelled says that it is cancelled at its deadline, of which the client is not told.
	isCancelled bool
	// depth is how much it reads.
	depth depth
	fresh bool

	started, ended time.Time
	index          *metadata.Manifest
	err, wrong     error
}

type depth int

const (
	toManifest depth = iota
	toConfig
	toLayer
)

func repositoryAt(host string, n int) string { return fmt.Sprintf("%s/tenant-%d", host, n) }

func storeOf(host string) string { return "store." + host }

func newSimulation(t *testing.T, random *rand.Rand, hosts []string, opts ...registryclient.Option) *simulation {
	s := &simulation{
		Registry: fake.NewRegistry(), hosts: hosts, latency: time.Duration(5+random.IntN(100)) * time.Millisecond,
		versions: map[digest.Digest]string{}, tenantOf: map[string]int{},
	}
	for _, host := range s.hosts {
		s.RedirectBlobs(host, storeOf(host))
		s.Delay(host, s.latency)
	}
	for repository := range simShared + 1 {
		s.addRepository(repository, random.IntN(2) == 0)
	}
	for tenant := range simTenants {
		var logins [][]byte
		for _, host := range s.hosts {
			login := s.RequireLogin(repositoryAt(host, tenant))
			logins, s.tenantOf[basicHeader(login, host)] = append(logins, login), tenant
		}
		s.secrets = append(s.secrets, must(registryclient.MergePullSecrets(logins...)))
	}

	s.network = &pipeNetwork{registry: s, connectTime: 2 * s.latency, swallowed: s.noteSwallowed}
	transport := s.network.start(t, noTLS)
	transport.DialTLSContext = s.dial
	s.client = s.Client(append(opts, registryclient.WithTransport(transport), registryclient.WithTTL(simTTL))...)
	s.setMirrors(hosts)
	return s
}

func (s *simulation) setMirrors(hosts []string) {
	rule := mirror.Rule{Source: sourceHost, NeverContactSource: true}
	for _, host := range hosts {
		rule.Mirrors = append(rule.Mirrors, mirror.Mirror{Location: host})
	}
	s.client.SetMirrors(must(mirror.New(rule)))
}

// newFaultySimulation returns a site with up to four faults, each in one part of it and for a time.
func newFaultySimulation(t *testing.T, random *rand.Rand) *simulation {
	s := newSimulation(t, random, []string{m1Host, m2Host}[:1+random.IntN(2)])
	for range 1 + random.IntN(4) {
		s.schedule(s.drawFault(random))
	}
	return s
}

// addRepository gives a repository two versions everywhere. If it lags, the second mirror's tag is
// still on the older.
func (s *simulation) addRepository(n int, lags bool) {
	var indexes [2]digest.Digest
	for v := range 2 {
		version := fmt.Sprintf("%d.%d", n, v)
		image := fake.Image{Platform: "arm64", Labels: map[string]string{"version": version}, Files: map[string]string{"version": version}}
		index := s.AddIndex(repositoryAt(m1Host, n)+":v1", image, fake.Image{Platform: "s390x"})
		indexes[v], s.versions[index] = index, version
	}
	s.indexes = append(s.indexes, indexes)
	for _, host := range []string{m2Host, m3Host, sourceHost} {
		s.Copy(repositoryAt(m1Host, n), repositoryAt(host, n))
	}
	if lags {
		s.Tag(repositoryAt(m2Host, n)+":v1", indexes[0])
	}
}

func (s *simulation) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if s.refuses(strings.TrimSuffix(address, ":443")) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	return s.network.dial(ctx, network, address)
}

// runTenant makes calls until the simulation ends, some of them in bursts.
func (s *simulation) runTenant(tenant int, random *rand.Rand) {
	deadlines := []time.Duration{0, 2 * time.Minute, 10 * time.Second, workable, 900 * time.Millisecond, s.latency / 2}
	usual, pace := deadlines[random.IntN(len(deadlines))], time.Duration(2+random.IntN(20))*time.Second
	var running sync.WaitGroup
	for end := time.Now().Add(simLength); time.Now().Before(end); time.Sleep(time.Duration(random.Int64N(int64(pace)))) {
		for range []int{1, 1, 1, 4}[random.IntN(4)] {
			c := simCall{tenant: tenant, deadline: usual, depth: depth(random.IntN(3)), fresh: random.IntN(5) == 0}
			c.repository = []int{tenant, tenant, tenant, simShared, simShared, random.IntN(simTenants)}[random.IntN(6)]
			c.imageRef = repositoryAt(sourceHost, c.repository) + []string{":v1", ":v1", "@" + string(s.indexes[c.repository][1])}[random.IntN(3)]
			if random.IntN(5) == 0 {
				c.deadline = deadlines[random.IntN(len(deadlines))]
				c.isCancelled = c.deadline > 0 && random.IntN(2) == 0
			}
			running.Go(func() { s.makeCall(c) })
		}
	}
	running.Wait()
}

func (s *simulation) makeCall(c simCall) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if c.isCancelled {
		defer async.AfterFunc(c.deadline, cancel).Stop()
	} else if c.deadline > 0 {
		ctx, cancel = context.WithTimeout(ctx, c.deadline)
		defer cancel()
	}
	var opts []metadata.Option
	if c.fresh {
		opts = append(opts, metadata.Fresh())
	}
	c.started = time.Now()
	if c.depth == toManifest {
		c.index, c.err = s.client.GetManifest(ctx, c.imageRef, s.secrets[c.tenant], opts...)
	} else {
		c.index, c.wrong, c.err = s.readImage(ctx, c, append(opts, forPlatform("arm64")))
	}
	c.ended = time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, c)
}

func (s *simulation) readImage(ctx context.Context, c simCall, opts []metadata.Option) (index *metadata.Manifest, wrong, err error) {
	image, err := s.client.GetMetadata(ctx, c.imageRef, s.secrets[c.tenant], opts...)
	if err != nil {
		return nil, nil, err
	}
	image.Index.Stale = image.Manifest.Stale
	files := map[string][]byte{"version": []byte(image.Config.Config.Labels["version"])}
	if c.depth == toLayer {
		if files, err = registryclient.ExtractImageFiles(ctx, image, "version"); err != nil {
			return image.Index, nil, err
		}
	}
	return image.Index, checkBytes(s.versions, image, c.imageRef, string(files["version"])), err
}

// checkBytes returns an error unless an image and a file from it are all of the version that was asked for.
func checkBytes(versions map[digest.Digest]string, image *metadata.Image, imageRef, file string) error {
	index, manifest, asked := image.Index, image.Manifest, must(metadata.ParseReference(imageRef))
	version := versions[digest.FromBytes(index.Raw)]
	if version == "" || image.Config.Config.Labels["version"] != version || file != version || image.Config.Architecture != "arm64" ||
		asked.Digest != "" && asked.Digest != index.Ref.Digest || "tenant-"+version[:1] != asked.Repository ||
		digest.FromBytes(manifest.Raw) != manifest.Ref.Digest || digest.FromBytes(image.RawConfig) != manifest.Config.Digest {
		return fmt.Errorf("wrong bytes for %s", imageRef)
	}
	return nil
}

// judge returns what is wrong with a call, and whether it was held to the promise for calls that no
// fault touches.
func (s *simulation) judge(c simCall) (untouched bool, wrong error) {
	mayRead := c.repository == c.tenant || c.repository == simShared
	switch {
	case c.wrong != nil:
		return false, c.wrong
	case c.index != nil && !mayRead:
		return false, errors.New("it was given another tenant's image")
	case c.index != nil && !strings.HasPrefix(s.versions[digest.FromBytes(c.index.Raw)], fmt.Sprint(c.repository, ".")):
		return false, errors.New("it was given wrong bytes")
	case c.err != nil && (lookupError(c.err) == nil || errors.Is(c.err, context.Canceled) && (!c.isCancelled || c.ended.Sub(c.started) < c.deadline)):
		return false, fmt.Errorf("its error is not its own: %w", c.err)
	case mayRead && s.churn != nil:
		return false, s.churn.judge(c)
	case !mayRead, c.deadline > 0 && c.deadline < workable, slices.ContainsFunc(s.faults, func(f *simFault) bool { return f.touches(c) }):
		return false, nil
	}
	// A healthy call makes up to eight requests, and as many as half of them need a new connection.
	healthy := 16 * s.latency
	switch took := c.ended.Sub(c.started); {
	case c.err != nil:
		return true, fmt.Errorf("it failed: %w", c.err)
	case c.index.Stale:
		return true, errors.New("it was stale")
	case c.index.Ref.Digest != s.indexes[c.repository][1] && !s.followsAShortCall(c):
		return true, errors.New("it got the lagging mirror's digest")
	case took > healthy+2*hedgeDelay:
		return true, fmt.Errorf("it took %v", took)
	}
	return true, nil
}

// followsAShortCall reports whether the call may have been given what its tenant fetched with too little time for the first mirror.
func (s *simulation) followsAShortCall(c simCall) bool {
	return slices.ContainsFunc(s.calls, func(other simCall) bool {
		isShort := other.deadline > 0 && other.deadline < hedgeDelay && !other.isCancelled
		isRecent := !other.started.After(c.ended) && c.started.Sub(other.ended) < simTTL
		return other.tenant == c.tenant && other.imageRef == c.imageRef && isShort && isRecent
	})
}

func simulationSeeds() uint64 {
	if *full {
		return 1000
	}
	return 12
}

// TestSimulation generates what the other tests sample. It runs in a bubble, which fails it if a
// goroutine is left behind.
func TestSimulation(t *testing.T) {
	var untouchedDuringAFault, spoiled int
	for seed := range simulationSeeds() {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T, g *WithT) {
			random, epoch := rand.New(rand.NewPCG(seed, 0)), time.Now()
			newSite := newFaultySimulation
			if seed%4 == 3 {
				newSite = newChurningSimulation
			}
			s := newSite(t, random)
			async.For(simTenants, simTenants, func(tenant int) { s.runTenant(tenant, rand.New(rand.NewPCG(seed, uint64(tenant)+1))) }) //nolint:gosec // It is not negative.

			s.mu.Lock()
			defer s.mu.Unlock()
			for _, c := range s.calls {
				untouched, wrong := s.judge(c)
				g.Expect(wrong).To(Succeed(), func() string {
					return fmt.Sprintf("at %v, with %d mirrors %v away: %+v\namong %v", c.started.Sub(epoch), len(s.hosts), s.latency, c, s.faults)
				})
				if untouched && slices.ContainsFunc(s.faults, func(f *simFault) bool { return f.isActiveAt(c.started) }) {
					untouchedDuringAFault++
				}
				if errors.Is(c.err, metadata.ErrUnavailable) || c.index != nil && c.index.Stale {
					spoiled++
				}
			}
			g.Expect(hostsOf(s.Requests())).NotTo(ContainElement(sourceHost), "the forbidden source was asked")
			if s.churn != nil {
				g.Expect(s.Requests()).To(ContainElements(HaveField("Status", 0), HaveField("Status", 429), HaveField("Status", 503)), "the faults did happen")
				g.Expect(slices.ContainsFunc(s.calls, func(c simCall) bool { return c.err == nil })).To(BeTrue(), "some calls were served")
			}
		})
	}
	t.Logf("%d calls were untouched during a fault, and %d were unavailable or stale", untouchedDuringAFault, spoiled)
	if !strings.Contains(flag.Lookup("test.run").Value.String(), "/") { // One seed alone may have neither.
		NewWithT(t).Expect([]int{untouchedDuringAFault, spoiled}).To(HaveEach(BeNumerically(">", 0)), "the faults did happen, and spared some calls")
	}
}

package registryclient_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/timer"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

const (
	chaosTenants, chaosCallers, chaosCalls = 4, 24, 40
	chaosTags, chaosVersions               = 3, 3
)

// chaos is three mirrors, each with a private repository for every tenant, and a forbidden source.
// Where there is a well mirror it never fails; the others fail in every way there is.
type chaos struct {
	*fake.Registry
	client  *registryclient.Client
	hosts   []string
	well    string
	secrets [][]byte
	// versions has each index's version label, which its images and their files repeat.
	versions map[digest.Digest]string
	indexes  [chaosTenants][]digest.Digest
}

func newChaos(random *rand.Rand, withWellMirror bool) *chaos {
	c := &chaos{Registry: fake.NewRegistry(), hosts: []string{"m0.example", "m1.example", "m2.example"}, versions: map[digest.Digest]string{}}
	for tenant := range chaosTenants {
		var logins [][]byte
		for _, host := range append(slices.Clone(c.hosts), sourceHost) {
			repository := fmt.Sprintf("%s/tenant-%d", host, tenant)
			logins, c.indexes[tenant] = append(logins, c.RequireLogin(repository)), nil
			for v := range chaosVersions {
				version := fmt.Sprintf("%d.%d", tenant, v)
				images := multiArch(version)
				for i := range images {
					images[i].Files = map[string]string{"version": version}
				}
				index := c.AddIndex(repository, images...)
				c.versions[index], c.indexes[tenant] = version, append(c.indexes[tenant], index)
			}
		}
		c.secrets = append(c.secrets, must(registryclient.MergePullSecrets(logins...)))
		for tag := range chaosTags {
			c.moveTag(random, tenant, tag)
		}
	}

	if withWellMirror {
		c.well = c.hosts[random.IntN(len(c.hosts))]
	}
	dice := rand.New(rand.NewPCG(random.Uint64(), 0)) // Matchers are called one at a time.
	for _, host := range c.hosts {
		c.Delay(host, time.Duration(random.IntN(50))*time.Millisecond)
		for _, fault := range []fake.Fault{
			fake.Hang(), fake.Refuse(), fake.Status(500), fake.Status(503), fake.Status(404), fake.RateLimit(2 * time.Second),
			fake.RateLimit(20 * time.Second), fake.CutBody(), fake.StallBody(), fake.CorruptBody(),
		} {
			if host != c.well {
				c.Fail(host, fault.When(func(fake.Request) bool { return dice.IntN(25) == 0 }))
			}
		}
	}
	c.client = c.Client(registryclient.WithTTL(10*time.Second), registryclient.WithCacheSize(256<<10))
	c.shuffleMirrors(random)
	return c
}

func (c *chaos) moveTag(random *rand.Rand, tenant, tag int) {
	index := c.indexes[tenant][random.IntN(chaosVersions)]
	for _, host := range c.hosts {
		c.Tag(fmt.Sprintf("%s/tenant-%d:t%d", host, tenant, tag), index)
	}
}

func (c *chaos) shuffleMirrors(random *rand.Rand) {
	rule := mirror.Rule{Source: sourceHost, NeverContactSource: true}
	for _, i := range random.Perm(len(c.hosts)) {
		rule.Mirrors = append(rule.Mirrors, mirror.Mirror{Location: c.hosts[i]})
	}
	c.client.SetMirrors(must(mirror.New(rule)))
}

// call makes one look-up, and returns what was wrong with its result.
func (c *chaos) call(ctx context.Context, random *rand.Rand) (served bool, wrong error) {
	caller, owner := random.IntN(chaosTenants), random.IntN(chaosTenants)
	if random.IntN(4) > 0 {
		owner = caller
	}
	imageRef := fmt.Sprintf("%s/tenant-%d:t%d", sourceHost, owner, random.IntN(chaosTags))
	if random.IntN(3) == 0 {
		imageRef += "@" + string(c.indexes[owner][random.IntN(chaosVersions)])
	}
	opts := []metadata.Option{forPlatform("arm64")}
	if random.IntN(5) == 0 {
		opts = append(opts, metadata.Fresh())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if random.IntN(6) == 0 {
		defer timer.AfterFunc(time.Duration(random.IntN(1500))*time.Millisecond, cancel).Stop()
	}

	image, err := c.client.GetMetadata(ctx, imageRef, c.secrets[caller], opts...)
	if err == nil && caller != owner {
		return false, fmt.Errorf("tenant %d was given %s", caller, imageRef)
	}
	var files map[string][]byte
	if err == nil {
		files, err = registryclient.ExtractImageFiles(ctx, image, "version")
	}
	switch {
	case err == nil:
		return true, checkBytes(c.versions, image, imageRef, string(files["version"]))
	case lookupError(err) == nil, errors.Is(err, context.Canceled) && ctx.Err() == nil:
		return false, fmt.Errorf("an error that is not the call's own: %w", err)
	case c.well != "" && caller == owner && ctx.Err() == nil:
		return false, fmt.Errorf("%s is well, and yet: %w", c.well, err)
	}
	return false, nil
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

// TestChaos runs in a bubble, which fails it if a goroutine is left behind.
func TestChaos(t *testing.T) {
	for seed := range uint64(6) {
		inBubble(t, fmt.Sprintf("seed %d", seed), func(_ *testing.T, g *WithT) {
			c := newChaos(rand.New(rand.NewPCG(seed, 0)), seed%3 > 0)
			served, wrong := make([]int, chaosCallers), make([]error, chaosCallers)
			var callers sync.WaitGroup
			for caller := range uint64(chaosCallers) {
				callers.Go(func() {
					random := rand.New(rand.NewPCG(seed, caller+1))
					for range chaosCalls {
						time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
						switch random.IntN(20) {
						case 0:
							c.shuffleMirrors(random)
						case 1, 2:
							c.moveTag(random, random.IntN(chaosTenants), random.IntN(chaosTags))
						}
						ok, err := c.call(context.Background(), random)
						if wrong[caller] = errors.Join(wrong[caller], err); ok {
							served[caller]++
						}
					}
				})
			}
			callers.Wait()

			g.Expect(errors.Join(wrong...)).To(Succeed())
			g.Expect(served).To(HaveEach(BeNumerically(">", 0)))
			g.Expect(slices.Contains(hostsOf(c.Requests()), sourceHost)).To(BeFalse(), "the forbidden source was asked")
			statuses := map[int]bool{}
			for _, r := range c.Requests() {
				statuses[r.Status] = true
			}
			g.Expect(statuses).To(And(HaveKey(0), HaveKey(429), HaveKey(503)), "the faults did happen")
		})
	}
}

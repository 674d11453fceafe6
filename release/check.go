package release

import (
	"cmp"
	"context"
	"errors"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// checksInFlight matches a client's default limit on concurrent requests to one host with one pull secret.
const checksInFlight = 64

// CheckOptions are the choices for [Check] and [CheckImages]. The zero value is ready.
type CheckOptions struct {
	// Platforms are the platforms that must be present. The default is all that each image lists; an image that is
	// not an index may then be for any platform.
	Platforms []ocispec.Platform
	// Roles has the images, for CheckImages, that need less than that.
	Roles map[string]Role
	// Deep downloads and hashes every blob, instead of only checking that it exists. A corrupt blob or manifest
	// then counts as missing.
	Deep bool

	// Version, if set, is the version that the payload must have. Otherwise a mirror could pass off an
	// older release under a newer one's tag.
	Version string
	// RequireSignatures verifies the sigstore signatures that the payload's ClusterImagePolicy demands,
	// and an image without them is missing. By default their absence is a warning.
	RequireSignatures bool

	// Nodes, if set, makes the check judge as the nodes of one cluster would.
	Nodes *Nodes

	// Concurrency is the most requests that the check has in flight. The default is 64. A quarter of them, or 16 if
	// that is more, may be a Deep check's downloads. The provider may have a lower limit of its own.
	Concurrency int

	// Progress, if set, is called after each component. No two of these three functions are called concurrently.
	Progress func(done, total int)
	// BytesProgress, if set, is called as a Deep check downloads.
	BytesProgress func(done, total int64)
	// Waiting, if set, is told which registry the check is waiting for, and why. cause is nil when the wait is over.
	Waiting func(registry string, cause error)
}

// Role is what an operator needs an image for.
type Role int

const (
	// BundleImage is only unpacked, so one platform's image serves every node.
	BundleImage Role = iota + 1
	// RelatedImage need not have been built for every platform, which is only a warning. What it lists must be there.
	RelatedImage
)

// Check finds out whether a node would pull a release, and every component of it, from the mirrors that
// rules give. It covers each platform's manifest and each blob, and goes on after a failure.
//
// A node stays with the first mirror that serves an image's manifest, so that mirror must hold all of
// the image. Each is asked with [metadata.Direct] and [metadata.Fresh], so neither the cache nor the
// source can make an image pass, and one that no rule covers is missing. The source is asked only for
// the list of components, when no mirror can supply it. An image is checked where it is named if that
// is a mirror's host, or if there are no rules. One that the rules' [mirror.Set.RegistrySources] refuse is missing.
//
// With a registryclient.Client, a check is patient. It keeps asking a registry that has answered it before, until
// a minute has passed there with no progress.
//
// The error is for a check that cannot be made: a bad reference or pull secret, an image that is no
// release, or RequireSignatures with no policy to follow. If ctx ends, its error comes with a report of
// what was found until then.
func Check(ctx context.Context, p metadata.ImageMetadataProvider, rules *mirror.Set, imageRef string, pullSecret []byte, options CheckOptions) (*Report, error) {
	release := newSubject("", imageRef)
	if release.invalid != nil {
		return nil, release.invalid
	}
	ctx, c, err := startChecker(ctx, p, rules, pullSecret, options)
	if err != nil {
		return nil, err
	}
	defer c.job.End()
	c.locateRelease(ctx, release)
	if err := release.invalidPullSecret(); err != nil {
		return nil, err
	}
	payloads, err := c.readPayloads(ctx, release)
	if err != nil {
		return nil, err
	}
	components := payloads.components()
	if err := c.adoptPolicies(payloads, release, components); err != nil {
		return nil, err
	}
	c.locateAll(ctx, components)
	c.checkContents(ctx, release, components)
	if err := payloads.errAtFirstPlace; err != nil && release.status() == Present {
		release.problems = []Problem{{release.root.Location, "payload", err}}
	}

	report := c.newReport(release, components)
	report.Release = release.report()
	payloads.describeIn(report, release)
	report.Warnings = slices.Concat(c.releaseWarnings(release, payloads, components), report.Warnings)
	return report, cutShort(ctx, imageRef)
}

// CheckImages is [Check] for any images, such as operators. The report's Components are those images,
// each once. They have no payload, so it is an error to set Version or RequireSignatures.
func CheckImages(ctx context.Context, p metadata.ImageMetadataProvider, rules *mirror.Set, imageRefs []string, pullSecret []byte, options CheckOptions) (*Report, error) {
	if options.Version != "" || options.RequireSignatures {
		return nil, errors.New("the options Version and RequireSignatures need a release")
	}
	var images []*subject
	seen := map[string]bool{}
	for _, imageRef := range imageRefs {
		image := newSubject("", imageRef)
		if image.invalid != nil {
			return nil, image.invalid
		}
		if !seen[imageRef] {
			seen[imageRef], images = true, append(images, image)
		}
	}
	ctx, c, err := startChecker(ctx, p, rules, pullSecret, options)
	if err != nil {
		return nil, err
	}
	defer c.job.End()
	c.locateAll(ctx, images)
	for _, image := range images {
		if err := image.invalidPullSecret(); err != nil {
			return nil, err
		}
	}
	c.checkContents(ctx, nil, images)
	return c.newReport(nil, images), cutShort(ctx, "")
}

func cutShort(ctx context.Context, imageRef string) error {
	if ctx.Err() == nil {
		return nil
	}
	return &metadata.Error{Ref: imageRef, Err: ctx.Err()}
}

// checker is the state of one check. It first locates every image, which reads the manifests, and then
// checks their blobs and signatures.
type checker struct {
	CheckOptions
	provider    metadata.ImageMetadataProvider
	rules       *mirror.Set
	pullSecret  []byte
	mirrorHosts map[string]bool
	nodePolicy  signing.NodePolicy
	nodesView   *pullsecret.NodeView
	// policies are the payload's ClusterImagePolicies that are in force, and warnings are the caveats about them.
	policies signing.Policies
	warnings []string
	job      *batch.Job
	*requests

	// progress guards the counts, and the calls that report them.
	progress              semaphore
	imagesDone            int
	bytesDone, bytesTotal int64
}

// requests are those of a check, or of several that [batch.Share] them, so that nothing is asked for twice.
type requests struct {
	// slots bounds the requests in flight, and downloads those of them that read a blob for a deep check.
	slots, downloads semaphore
	// blobs has each blob's one result, since components share their base layers.
	blobs async.Claims[blobKey]
	// manifests are by place, platforms by config, and logins by repository.
	manifests async.Memo[metadata.Reference, *metadata.Manifest]
	platforms async.Memo[metadata.Reference, *ocispec.Platform]
	logins    async.Memo[string, struct{}]
}

func newRequests(concurrency int) *requests {
	return &requests{slots: make(semaphore, concurrency), downloads: make(semaphore, max(downloadsInFlight, concurrency/4))}
}

// startChecker returns a checker, and the context that makes its calls one batch job. The caller must end the job.
func startChecker(ctx context.Context, p metadata.ImageMetadataProvider, rules *mirror.Set, pullSecret []byte, options CheckOptions) (context.Context, *checker, error) {
	if options.Concurrency < 0 {
		return nil, nil, errors.New("the option Concurrency must not be negative")
	}
	nodePolicy, err := newNodePolicy(rules, options.Nodes)
	if err != nil {
		return nil, nil, err
	}
	c := &checker{
		CheckOptions: options, provider: p, rules: rules, pullSecret: pullSecret, mirrorHosts: mirrorHostsIn(rules),
		nodePolicy: nodePolicy, nodesView: pullsecret.ViewAsNode(pullSecret),
		requests: batch.Shared(ctx, func() *requests { return newRequests(cmp.Or(options.Concurrency, checksInFlight)) }),
		progress: make(semaphore, 1),
	}
	ctx, c.job = batch.Start(ctx, c.reportWait)
	return ctx, c, nil
}

func (c *checker) reportWait(registry string, cause error) {
	if c.Waiting != nil {
		defer c.progress.acquire()()
		c.Waiting(registry, cause)
	}
}

// workers returns how many goroutines it takes to fill the slots.
func (c *checker) workers() int { return cap(c.slots) }

// semaphore limits concurrency. Waiting takes no context: on cancellation the holders' requests end and free it.
type semaphore chan struct{}

func (s semaphore) acquire() (release func()) {
	s <- struct{}{}
	return func() { <-s }
}

func (c *checker) locateAll(ctx context.Context, images []*subject) {
	async.For(len(images), c.workers(), func(i int) { c.locate(ctx, images[i]) })
}

// checkContents checks the blobs and signatures of images that have been located. release may be nil.
func (c *checker) checkContents(ctx context.Context, release *subject, components []*subject) {
	images := withRelease(release, components)
	c.bytesTotal = c.bytesToRead(images)
	async.For(len(images), c.workers(), func(i int) {
		s := images[i]
		var ofBlobs, ofSignatures []Problem
		async.All(func() { ofBlobs = c.checkBlobs(ctx, s) }, func() { ofSignatures = c.checkSignatures(ctx, s) })
		s.problems = slices.Concat(s.problems, ofBlobs, ofSignatures)
		if s != release && c.Progress != nil {
			defer c.progress.acquire()()
			c.imagesDone++
			c.Progress(c.imagesDone, len(components))
		}
	})
}

func withRelease(release *subject, components []*subject) []*subject {
	if release == nil {
		return components
	}
	return append([]*subject{release}, components...)
}

func (c *checker) newReport(release *subject, components []*subject) *Report {
	images := withRelease(release, components)
	report := &Report{Warnings: slices.Concat(c.warnings, c.rangeWarnings(), c.fallbackWarnings(images), sparseWarnings(images), imageWarnings(c.rules, images))}
	for _, wanted := range c.Platforms {
		report.Platforms = append(report.Platforms, oci.NormalizePlatform(wanted))
	}
	for _, component := range components {
		report.Components = append(report.Components, component.report())
	}
	return report
}

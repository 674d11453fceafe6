package preflight

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/signature"
	"github.com/releasemeta/releasemeta/upgrade"
)

func (c *checker) checkReleases(ctx context.Context, path []upgrade.Step) {
	if !c.after.IsInstall && len(path) > 0 {
		path = path[1:]
	}
	if len(path) == 0 {
		return
	}
	counts := make([]int, len(path))
	async.For(len(path), len(path), func(i int) { counts[i] = c.checkRelease(ctx, path[i]) })
	total := 0
	for _, count := range counts {
		total += count
	}
	c.summarize(ReleasesTopic, "%s, with %s", printable.Count(len(path), "release"), printable.Count(total, "image"))
	if !c.after.IsInstall {
		c.summarize(SignaturesTopic, "%s", printable.Count(len(path), "release"))
	}
}

// checkRelease returns the number of its images.
func (c *checker) checkRelease(ctx context.Context, step upgrade.Step) int {
	options := c.checkOptions()
	options.Version = step.Version
	found, err := release.Check(ctx, c.provider, c.pullRules(), step.Image, c.pullSecret, options)
	c.reportImages(ReleasesTopic, step.Version, "the release", found, err)
	if found == nil {
		return 0
	}
	if !c.after.IsInstall {
		c.checkSignature(ctx, step, found.Release)
	}
	return 1 + len(found.Components)
}

// checkSignature looks where the cluster-version operator does without a network.
func (c *checker) checkSignature(ctx context.Context, step upgrade.Step, image release.ImageReport) {
	stores, advice := []signature.Store{c.after}, "Apply the release's signature ConfigMap, which oc-mirror writes to cluster-resources, and keep those of other releases on the path."
	if c.drive != nil {
		stores, advice = append(stores, c.drive), "Run oc-mirror again, without --ignore-release-signature."
	}
	ref, _ := metadata.ParseReference(step.Image) // The check has parsed it.
	hasSome := slices.ContainsFunc(stores, func(store signature.Store) bool {
		signatures, _ := store.Signatures(ctx, ref.Digest) // Verifying meets the same error.
		return len(signatures) > 0
	})
	mayFetch := len(c.after.Version.SignatureStores) > 0 || c.rules.Empty() && c.drive == nil
	if !hasSome && mayFetch {
		c.add(SignaturesTopic, Warning, step.Version, "no ConfigMap has its signature, and the cluster's signature stores were not asked", advice)
		return
	} else if !hasSome {
		c.add(SignaturesTopic, Blocking, step.Version, "the cluster would find no signature of it", advice)
		return
	}
	keys, err := c.keysFor(ctx, image)
	if err != nil {
		c.add(SignaturesTopic, Warning, step.Version, "its signature was found, and not verified: "+causeOf(err), "Give the key that the cluster trusts (--key).")
		return
	}
	switch _, err := signature.Verify(ctx, c.provider, step.Image, c.pullSecret, signature.Options{Keys: keys, Stores: stores}); {
	case errors.Is(err, signature.ErrUntrusted), errors.Is(err, signature.ErrUnsigned), errors.Is(err, metadata.ErrInvalidContent):
		c.add(SignaturesTopic, Blocking, step.Version, strings.TrimPrefix(err.Error(), step.Image+": "), advice)
	case err != nil:
		c.add(SignaturesTopic, Undecided, step.Version, err.Error(), "")
	}
}

// keysFor returns Red Hat's keys out of a release, unless keys were given. They are known by their fingerprints, so any
// release will do.
func (c *checker) keysFor(ctx context.Context, image release.ImageReport) (*signature.Keys, error) {
	if c.Keys != nil {
		return c.Keys, nil
	}
	if image.Status != release.Present {
		return nil, errors.New("the release that has the keys is not whole")
	}
	opts := []metadata.Option{resolve.Directly(c.rules.Direct(image.Location).Insecure), metadata.AnyPlatform()}
	r, err := release.New(c.provider).Lookup(ctx, image.Location.String(), c.pullSecret, opts...)
	if err != nil {
		return nil, err
	}
	manifests, err := r.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	return signature.ReleaseKeys(manifests)
}

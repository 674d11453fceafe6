package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

var errNoPolicy = errclass.New("NoPolicy", "signatures cannot be required")

// adoptPolicies sets c.policies from the payload's ClusterImagePolicies. It fails if signatures are required, but
// no usable policy covers any of the images.
func (c *checker) adoptPolicies(p *payloads, release *subject, components []*subject) error {
	if len(p.read) == 0 || p.isOtherVersion {
		return nil // The check fails anyway.
	}
	// Every platform's payload is built from the same manifests.
	all, unreadable := p.read[0].policies, p.read[0].policiesErr
	c.policies = all.InForce()
	release.pulledAs = c.nameInPolicies(release.pulledAs, components)
	if !c.RequireSignatures {
		if unreadable != nil {
			c.warnings = append(c.warnings, "signatures were not looked for: "+printable.Text(unreadable.Error()))
		}
		return nil
	}

	images := withRelease(release, components)
	var uncovered []string
	for _, image := range images {
		if applying := c.policies.For(image.pulledAs); len(applying) == 0 {
			uncovered = append(uncovered, image.label())
		} else {
			unreadable = cmp.Or(unreadable, applying.Verifiable())
		}
	}
	refuse := func(detail string) error {
		return &metadata.Error{Ref: release.image, Err: errNoPolicy, Detail: detail}
	}
	switch {
	case unreadable != nil:
		return refuse(unreadable.Error())
	case len(all) == 0:
		return refuse("the payload has no ClusterImagePolicy, so its nodes ask for none")
	case len(c.policies) == 0:
		return refuse("the payload's ClusterImagePolicy is a preview, which is not in force on a default cluster")
	case len(uncovered) == len(images):
		return refuse("the payload's ClusterImagePolicy has none of these images in its scopes")
	case len(uncovered) > 0:
		c.warnings = append(c.warnings, fmt.Sprintf("the payload's ClusterImagePolicy does not cover %s, whose signatures were not verified: %s",
			printable.Count(len(uncovered), "image"), printable.Some(uncovered)))
	}
	return nil
}

// nameInPolicies returns the name to look up a release by in the policies. Policies name sources, so for a release
// that was named at a mirror it finds a source that has that mirror and that a policy covers. oc mirrors a release
// and its components into one repository, so several sources may fit: it prefers one that is not a component's
// repository.
func (c *checker) nameInPolicies(named metadata.Reference, components []*subject) metadata.Reference {
	if len(c.policies) == 0 || len(c.policies.For(named)) > 0 {
		return named
	}
	sources := slices.DeleteFunc(sourcesOf(c.rules, named), func(source metadata.Reference) bool { return len(c.policies.For(source)) == 0 })
	for _, source := range sources {
		if !slices.ContainsFunc(components, func(s *subject) bool { return repositoryOf(s.ref) == repositoryOf(source) }) {
			return source
		}
	}
	return append(sources, named)[0]
}

// sourcesOf returns the source references, by digest, that the rules map to atMirror.
func sourcesOf(rules *mirror.Set, atMirror metadata.Reference) (sources []metadata.Reference) {
	leadsThere := func(candidate mirror.Candidate) bool { return repositoryOf(candidate.Ref) == repositoryOf(atMirror) }
	for _, rule := range rules.Rules() {
		for _, m := range append(rule.Mirrors, mirror.Mirror{Location: rule.Location}) {
			rest, isUnder := strings.CutPrefix(repositoryOf(atMirror), address.CanonicalPrefix(m.Location))
			if !isUnder || m.Location == "" {
				continue
			}
			source, err := metadata.ParseReference(rule.Source + rest + "@" + string(atMirror.Digest))
			if err == nil && slices.ContainsFunc(rules.Candidates(source), leadsThere) {
				sources = append(sources, source)
			}
		}
	}
	return sources
}

// checkSignatures looks for the signatures that policies demand of each platform's image. The cluster's own policies
// are in force already. The payload's will be on a known cluster, and otherwise their absence is only noted unless they
// are required.
func (c *checker) checkSignatures(ctx context.Context, s *subject) []Problem {
	coming := c.policies.For(s.pulledAs)
	if c.RequireSignatures || c.Nodes != nil {
		return c.signatureProblems(ctx, s, slices.Concat(s.required, coming))
	}
	problems := c.signatureProblems(ctx, s, s.required)
	if len(coming) > 0 && len(s.required) == 0 {
		s.unsigned = cmp.Or(c.askForSignatures(ctx, s, nil)...)
	}
	return problems
}

// askForSignatures returns an error, or nil, for each platform's image. With no policy it only finds them.
func (c *checker) askForSignatures(ctx context.Context, s *subject, policies signing.Policies) []error {
	errs := make([]error, len(s.images))
	async.For(len(s.images), c.workers(), func(i int) {
		defer c.slots.acquire()()
		if len(policies) > 0 {
			_, errs[i] = signing.VerifySigstore(ctx, c.manifestInSlot, s.pulledAs, s.images[i].manifest, policies)
		} else {
			errs[i] = signing.FindSigstore(ctx, c.manifestInSlot, s.images[i].manifest)
		}
	})
	return errs
}

func (c *checker) signatureProblems(ctx context.Context, s *subject, policies signing.Policies) (problems []Problem) {
	if len(policies) == 0 {
		return nil
	}
	errs := c.askForSignatures(ctx, s, slices.DeleteFunc(slices.Clone(policies), func(p signing.Policy) bool { return p.Unsupported != nil }))
	for i, image := range s.images {
		err, at := errs[i], image.manifest.Location
		if err != nil {
			at.Tag, at.Digest = signing.SigstoreTag(at.Digest), ""
			problems = append(problems, c.problem(at, image.label+"signature", about(at.String(), err)))
		}
	}
	return problems
}

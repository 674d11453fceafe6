package release

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// subject is one image on its way through a check.
type subject struct {
	name, image string
	// ref is image, parsed, unless invalid says why it does not parse.
	ref     metadata.Reference
	invalid error
	// pulledAs is the name that a node would ask for, which mirror rules and policies go by.
	pulledAs metadata.Reference

	// passedOver has a problem for each place that did not serve the image's top manifest.
	passedOver []Problem
	// root is the top manifest from the first place that served it, or nil. A node asks no other place after that.
	// images are the platform images that a node may pull: root itself, or those that it lists.
	root   *metadata.Manifest
	images []platformImage
	// problems are those found at the first place that served the top manifest.
	problems []Problem
	// unbuilt are the platforms that a [RelatedImage] does not list.
	unbuilt []string
	// required are the cluster's own policies that it must be signed for.
	required signing.Policies
	// unsigned says why a signature that a policy demands was not found, if signatures are not required.
	unsigned error
}

func newSubject(name, imageRef string) *subject {
	s := &subject{name: name, image: imageRef}
	s.ref, s.invalid = metadata.ParseReference(imageRef)
	s.pulledAs = s.ref
	return s
}

// label names the image for people.
func (s *subject) label() string { return cmp.Or(s.name, s.image) }

func (s *subject) status() Status {
	leavesDoubt := func(p Problem) bool { return !p.Missing() }
	switch {
	case s.root != nil && len(s.problems) == 0:
		return Present
	case slices.ContainsFunc(s.passedOver, leavesDoubt): // That place may hold all of it.
		return Unknown
	case len(s.problems) == 0 || slices.ContainsFunc(s.problems, Problem.Missing):
		return Missing
	}
	return Unknown
}

func (s *subject) report() ImageReport {
	report := ImageReport{Name: s.name, Image: s.image, Status: s.status(), Problems: slices.Concat(s.passedOver, s.problems)}
	if report.Status == Present {
		report.Location = s.root.Location
	}
	return report
}

// invalidPullSecret returns the error, if a broken pull secret may be why the image was not found.
func (s *subject) invalidPullSecret() error {
	for _, problem := range s.passedOver {
		if s.root == nil && errors.Is(problem.Err, metadata.ErrInvalidPullSecret) {
			return problem.Err
		}
	}
	return nil
}

// locateRelease is locate for a release, which a cluster pulls by digest whatever name it was given.
func (c *checker) locateRelease(ctx context.Context, s *subject) {
	c.locate(ctx, s)
	if s.root == nil || s.ref.Digest != "" {
		return
	}
	s.pulledAs.Tag, s.pulledAs.Digest = "", s.root.Descriptor.Digest
	// The tag and the digest may lead to different mirrors. Even if the lists are the same, an earlier mirror may
	// have the digest without the tag.
	if places, _ := c.placesOf(s.pulledAs); len(places) == 0 || repositoryOf(places[0]) != repositoryOf(s.root.Location) {
		s.passedOver, s.root, s.images, s.problems = nil, nil, nil, nil
		c.locate(ctx, s)
	}
}

// locate finds the place that a node would pull an image from, and reads the image's manifests there.
func (c *checker) locate(ctx context.Context, s *subject) {
	err := s.invalid
	var places []metadata.Reference
	if err == nil {
		places, err = c.placesOf(s.pulledAs)
		var why string
		if s.required, why = c.nodePolicy.For(s.pulledAs); why != "" {
			places, err = nil, refusal(s.pulledAs, why)
		}
	}
	if err != nil {
		s.passedOver = []Problem{{Part: "image", Err: err}}
	}
	for _, place := range places {
		root, err := c.manifest(ctx, place)
		if err == nil {
			err = c.checkNodesLogin(ctx, s, place)
		}
		switch {
		case err == nil:
			s.root = root
			c.walk(ctx, s)
			return
		case hasCause(err, errclass.ErrCorrupt), hasCause(err, errclass.ErrUnreadManifest):
			// A node commits to a mirror before it verifies or parses the manifest, so it would not try the next.
			s.problems = []Problem{c.problem(place, "image", err)}
			return
		}
		s.passedOver = append(s.passedOver, c.problem(place, "image", err))
	}
}

// placesOf returns the places whose copy of an image would count, in the order that a node asks them.
func (c *checker) placesOf(ref metadata.Reference) ([]metadata.Reference, error) {
	explanation := c.rules.Explain(ref)
	// An image that is named at a mirror's host is checked there, since nodes reach that host. That holds even if a
	// rule matches the name, as long as the rule only declares the host insecure.
	namesAMirror := c.mirrorHosts[address.CanonicalHost(ref.Registry)] && len(explanation.Omitted) == 0 && len(explanation.Candidates) == 1
	isConnected := c.rules.Empty() || c.Nodes != nil && len(c.mirrorHosts) == 0
	var places []metadata.Reference
	for _, candidate := range explanation.Candidates {
		if repositoryOf(candidate.Ref) != repositoryOf(ref) || namesAMirror || isConnected {
			places = append(places, candidate.Ref)
		}
	}
	if len(places) == 0 {
		return nil, &metadata.Error{Ref: ref.String(), Err: metadata.ErrNotFound, Detail: "no mirror rule covers it", DigestOnlyRule: explanation.DigestOnlyRule}
	}
	return places, nil
}

func mirrorHostsIn(rules *mirror.Set) map[string]bool {
	hosts := map[string]bool{}
	for _, rule := range rules.Rules() {
		places := rule.Mirrors
		if address.CanonicalPrefix(rule.Location) != address.CanonicalPrefix(rule.Source) {
			places = append(places, mirror.Mirror{Location: rule.Location})
		}
		for _, m := range places {
			if host, _, _ := strings.Cut(m.Location, "/"); host != "" {
				hosts[address.CanonicalHost(host)] = true
			}
		}
	}
	return hosts
}

func repositoryOf(ref metadata.Reference) string {
	return address.CanonicalPrefix(ref.Name())
}

func (c *checker) manifest(ctx context.Context, at metadata.Reference) (*metadata.Manifest, error) {
	return c.manifests.Do(at, func() (*metadata.Manifest, error) {
		defer c.slots.acquire()()
		return c.manifestInSlot(ctx, at)
	})
}

// manifestInSlot is manifest for a caller that holds a slot already.
func (c *checker) manifestInSlot(ctx context.Context, at metadata.Reference) (*metadata.Manifest, error) {
	return c.provider.GetManifest(ctx, at.String(), c.pullSecret, c.directly(at), metadata.Fresh())
}

// directly returns the option to ask one place with no mirror rule applied, insecurely if the check's rules allow
// it. The provider's own rules may differ from the check's.
func (c *checker) directly(place metadata.Reference) metadata.Option {
	return resolve.Directly(c.rules.Direct(place).Insecure)
}

// problem returns a part's failure. In a deep check, a corrupt part is as good as absent.
func (c *checker) problem(at metadata.Reference, part string, err error) Problem {
	if c.Deep && hasCause(err, errclass.ErrCorrupt) {
		absent := about(at.String(), err)
		absent.Err = metadata.ErrNotFound
		err = absent
	}
	return Problem{at, part, err}
}

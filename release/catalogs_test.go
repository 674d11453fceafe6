package release_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

func TestCatalogs(t *testing.T) {
	const redHat = "registry.redhat.io/redhat/redhat-operator-index"
	only := release.CatalogOptions{Repositories: []string{redHat}}
	// airGap has catalogs on the second of two mirrors, and no source.
	airGap := func(tags ...string) (*fake.Registry, *registryclient.Client) {
		registry := fake.NewRegistry()
		registry.AddHost("m1.example")
		for _, tag := range tags {
			registry.AddImage("m2.example/redhat/"+tag, fake.Image{})
		}
		rules := must(mirror.New(mirror.FromMap(map[string][]string{"registry.redhat.io": {"m1.example", "m2.example"}})...))
		return registry, registry.Client(registryclient.WithMirrors(rules))
	}

	inBubble(t, "each catalog has its own newest tag, and those found come with the others' errors", func(t *testing.T, g *WithT) {
		_, client := airGap("redhat-operator-index:v4.19", "redhat-operator-index:v4.18", "redhat-operator-index:v4.17",
			"certified-operator-index:v4.15", "community-operator-index:v4.14")
		catalogs, err := release.Catalogs(t.Context(), client, "4.18.3-x86_64", nil, release.CatalogOptions{})
		g.Expect(catalogs).To(HaveExactElements(
			And(HaveField("Tag", "v4.18"), HaveField("Ref.String()", HavePrefix(redHat+"@sha256:")), HaveField("Location.Registry", "m2.example")),
			And(HaveField("Tag", "v4.15"), HaveField("Repository", HaveSuffix("certified-operator-index")))))
		g.Expect(err).To(And(MatchError(metadata.ErrNotFound), MatchError(MatchRegexp("community.*no tag of v4.18, v4.17, v4.16, v4.15"))))
	})

	inBubble(t, "the highest version is the caller's to set", func(t *testing.T, g *WithT) {
		_, client := airGap("redhat-operator-index:v4.21", "redhat-operator-index:v5.0")
		g.Expect(release.Catalogs(t.Context(), client, "5.1.0-ec.1", nil, only)).To(HaveExactElements(HaveField("Tag", "v5.0")))
		capped := release.CatalogOptions{Repositories: only.Repositories, MaxVersion: "4.22"}
		g.Expect(release.Catalogs(t.Context(), client, "5.1.0-ec.1", nil, capped)).To(HaveExactElements(HaveField("Tag", "v4.21")))
		for _, version := range []string{"", "4", "latest"} {
			g.Expect(errorOf(release.Catalogs(t.Context(), client, version, nil, only))).To(MatchError(ContainSubstring("is not a version")))
		}
	})

	for version, want := range map[string]string{"4.23.0": "v4.22", "5.0.0": "v4.22", "5.2.1": "v4.22", "5.3.0": "", "6.0.0": ""} {
		inBubble(t, "the newest tag is v4.22, and the release "+version+" gets "+want, func(t *testing.T, g *WithT) {
			registry, client := airGap("redhat-operator-index:v4.9", "redhat-operator-index:v4.22", "redhat-operator-index:v4.22-1", "redhat-operator-index:v5.9-rc")
			catalogs, err := release.Catalogs(t.Context(), client, version, nil, only)
			if want == "" {
				g.Expect(err).To(MatchError(metadata.ErrNotFound))
				return
			}
			g.Expect(catalogs, err).To(HaveExactElements(HaveField("Tag", want)))
			registry.TakeRequests()
			g.Expect(release.Catalogs(t.Context(), client, version, nil, only)).To(Equal(catalogs))
			g.Expect(registry.Requests()).To(BeEmpty(), "the second time")

			own := "v" + version[:strings.LastIndexByte(version, '.')]
			registry.AddImage("m2.example/redhat/redhat-operator-index:"+own, fake.Image{})
			time.Sleep(5 * time.Minute)
			g.Expect(release.Catalogs(t.Context(), client, version, nil, only)).To(HaveExactElements(HaveField("Tag", own)))
		})
	}

	for name, test := range map[string]struct {
		fault fake.Fault
		want  OmegaMatcher
	}{
		"says unauthorized of what it lacks": {fake.Status(401), Succeed()},
		"is down":                            {fake.Refuse(), MatchError(metadata.ErrUnavailable)},
		"hangs":                              {fake.Hang(), MatchError(metadata.ErrUnavailable)},
		"has an unknown CA":                  {fake.UnknownCA(), MatchError(metadata.ErrTLS)},
	} {
		inBubble(t, "an older tag, when a mirror "+name, func(t *testing.T, g *WithT) {
			registry, client := airGap("redhat-operator-index:v4.17")
			registry.Fail("m1.example", test.fault)
			g.Expect(errorOf(release.Catalogs(t.Context(), client, "4.18.0", nil, only))).To(test.want)
		})
	}
}

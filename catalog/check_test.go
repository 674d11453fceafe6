package catalog_test

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/catalog"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
)

// mirrored is a catalog of foo and bar for two platforms, and a mirror that has all of it.
func mirrored(change func(*fake.Catalog)) (*fake.Registry, *mirror.Set) {
	registry := fake.NewRegistry()
	described := fake.Catalog{Platforms: []string{"amd64", "arm64"}, Packages: []fake.Package{
		{Name: "foo", Bundles: []fake.Bundle{{Version: "1.0.0"}, {Version: "1.1.0", Requires: map[string]string{"bar": ">=2.0.0"}}}},
		{Name: "bar", Bundles: []fake.Bundle{{Version: "2.0.0"}}},
	}}
	change(&described)
	registry.AddCatalog(index, described)
	for _, repository := range []string{"index", "foo/bundle", "foo/operator", "bar/bundle", "bar/operator"} {
		registry.Copy("source.example/"+repository, "mirror.example/"+repository)
	}
	return registry, must(mirror.New(mirror.Rule{Source: "source.example", Mirrors: []mirror.Mirror{{Location: "mirror.example"}}}))
}

func TestTheCheckReportsByBundle(t *testing.T) {
	arm, s390x := ocispec.Platform{Architecture: "arm64"}, ocispec.Platform{Architecture: "s390x"}
	for name, test := range map[string]struct {
		change func(*fake.Catalog)
		// deleted is a tag in the mirror, whose arm64 image goes.
		deleted string
		options catalog.CheckOptions
		status  release.Status
		// want has the bundles that are not whole, then the faults and the warnings.
		want string
	}{
		"all is there":                     {status: release.Present, want: "^$"},
		"a listed platform is absent":      {deleted: "foo/operator:1.1.0", status: release.Missing, want: "^foo.v1.1.0$"},
		"that is in another package":       {deleted: "foo/operator:1.1.0", options: catalog.CheckOptions{Packages: []string{"bar"}}, status: release.Present, want: "^$"},
		"a catalog's platform is absent":   {deleted: "index:v1", status: release.Missing, want: "only for linux/amd64"},
		"a bundle is for another platform": {options: catalog.CheckOptions{CheckOptions: release.CheckOptions{Platforms: []ocispec.Platform{arm}}}, status: release.Present, want: "^$"},
		"an operator was never built for the nodes": {
			change:  func(c *fake.Catalog) { c.Platforms = nil },
			options: catalog.CheckOptions{CheckOptions: release.CheckOptions{Platforms: []ocispec.Platform{s390x}}}, status: release.Missing, want: "^nodes of linux/s390x cannot run .*3 images",
		},
		"a related image is absent": {
			change: func(c *fake.Catalog) { c.Packages[1].Bundles[0].RelatedImages = []string{"source.example/absent:1"} }, status: release.Missing, want: "^bar.v2.0.0$",
		},
		"a dependency is too old": {
			change: func(c *fake.Catalog) { c.Packages[1].Bundles[0].Version = "1.0.0" }, status: release.Present, want: `^foo needs the package bar >=2.0.0, .*\(foo.v1.1.0\)$`,
		},
		"a channel has two heads": {
			change: func(c *fake.Catalog) { c.Packages[0].Bundles[1].Replaces = "0.1.0" }, options: catalog.CheckOptions{Packages: []string{"bar"}}, status: release.Missing, want: "several heads",
		},
		"a file is bad": {change: func(c *fake.Catalog) { c.Files = map[string]string{"README": "Hello"} }, status: release.Missing, want: "^README: line 1"},
	} {
		t.Run(name, func(t *testing.T) {
			if test.change == nil {
				test.change = func(*fake.Catalog) {}
			}
			registry, rules := mirrored(test.change)
			if test.deleted != "" {
				registry.Delete(must(metadata.Pin(t.Context(), registry.Client(), "mirror.example/"+test.deleted, nil, metadata.ForPlatform(arm))).String())
			}
			registry.TakeRequests()
			report := must(catalog.Check(t.Context(), registry.Client(), rules, index, nil, test.options))
			var said []string
			for _, b := range report.Bundles {
				if b.Status != release.Present {
					said = append(said, b.Name)
				}
			}
			g := NewWithT(t)
			g.Expect(strings.Join(slices.Concat(said, report.Faults, report.Images.Warnings), "\n")).To(MatchRegexp(test.want))
			g.Expect(report.Status(), report.ReadErr).To(Equal(test.status))
			g.Expect(registry.Requests()).To(HaveEach(HaveField("Host", "mirror.example")))
		})
	}
}

func TestEachKindOfDependency(t *testing.T) {
	const gvk, otherGVK = `{"group":"g","version":"v1","kind":"K"}`, `{"group":"g","version":"v2","kind":"K"}`
	constraint := func(value string) string { return `{"type":"olm.constraint","value":` + value + `}` }
	for property, want := range map[string]string{
		`{"type":"olm.gvk.required","value":` + gvk + `}`:                                                                       "",
		`{"type":"olm.gvk.required","value":` + otherGVK + `}`:                                                                  "needs the API K.v2.g, which this catalog does not",
		`{"type":"olm.label.required","value":{"label":"x"}}`:                                                                   "needs the label x",
		constraint(`{"any":{"constraints":[{"gvk":` + otherGVK + `},{"package":{"packageName":"foo","versionRange":"1.x"}}]}}`): "",
		constraint(`{"all":{"constraints":[{"gvk":` + gvk + `},{"not":{"constraints":[{"gvk":` + gvk + `}]}}]}}`):               "needs all of (the API K.v1.g; none of",
		constraint(`{"cel":{"rule":"true"}}`):                                                                                   "a CEL rule, which was not evaluated",
	} {
		registry := fake.NewRegistry()
		registry.AddImage("a.example/bundle:1.0.0", fake.Image{})
		registry.AddCatalog(index, fake.Catalog{Files: map[string]string{"a": packageDoc + channelDoc("stable", `{"name":"v1.0.0"}`) + bundleDoc("1.0.0", property, `{"type":"olm.gvk","value":`+gvk+`}`)}})
		warnings := must(catalog.Check(t.Context(), registry.Client(), nil, index, nil, catalog.CheckOptions{})).Images.Warnings
		if want == "" {
			NewWithT(t).Expect(warnings).To(BeEmpty(), property)
		} else {
			NewWithT(t).Expect(warnings).To(ConsistOf(ContainSubstring(want)))
		}
	}
}

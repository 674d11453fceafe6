package catalog_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/catalog"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/fbc"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/internal/testdrive"
	"github.com/releasemeta/releasemeta/metadata"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

const (
	index      = "source.example/index:v1"
	packageDoc = `{"schema":"olm.package","name":"foo","defaultChannel":"stable"}` + "\n"
)

func bundleDoc(version string, properties ...string) string {
	identity := fmt.Sprintf(`{"type":"olm.package","value":{"packageName":"foo","version":%q}}`, version)
	return fmt.Sprintf(`{"schema":"olm.bundle","package":"foo","name":"v%s","image":"a.example/bundle:%[1]s","properties":[%s]}`+"\n", version, strings.Join(append(properties, identity), ","))
}

func channelDoc(name, entries string) string {
	return fmt.Sprintf(`{"schema":"olm.channel","package":"foo","name":%q,"entries":[%s]}`+"\n", name, entries)
}

var sound = packageDoc + channelDoc("stable", `{"name":"v1.0.0"}`) + bundleDoc("1.0.0")

func readFiles(files map[string]string) (*catalog.Catalog, error) {
	dir := fstest.MapFS{}
	for name, content := range files {
		dir[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return catalog.ReadFS(dir)
}

func read(text string) *catalog.Catalog {
	return must(readFiles(map[string]string{"catalog.json": text}))
}

func TestEveryFormOfACatalogSaysTheSame(t *testing.T) {
	const bundle = `schema: olm.bundle
package: foo
name: v1.0.0
image: a.example/bundle:1
relatedImages: [{image: "a.example/bundle:1"}, {name: x, image: "a.example/operator:1"}, {image: ""}, {image: "a.example/operator:1"}]
properties:
- {type: olm.package, value: {packageName: foo, version: 1.0.0}}
- {type: olm.maxOpenShiftVersion, value: "4.20"}
- {type: olm.package.required, value: {packageName: bar, versionRange: ">=2.0.0"}}
- {type: olm.csv.metadata, value: {description: long}}
`
	const deprecations = "schema: olm.deprecations\npackage: foo\nentries: [{reference: {schema: olm.channel, name: stable}, message: old}]\n"
	documents := []string{packageDoc, channelDoc("stable", `{"name":"v1.0.0","replaces":"v0.9.0"}`), bundle, deprecations, `{"schema":"other","name":[1]}`}
	var asJSON string
	for _, text := range documents {
		asJSON += string(must(json.MarshalIndent(must(sitefile.ParseObjects([]byte(text)))[0], "", " ")))
	}
	asYAML := "# A catalog\n---\n" + strings.Join(documents, "---\n") + "\n---\n"
	for name, files := range map[string]map[string]string{
		"JSON":                {"foo/catalog.json": asJSON},
		"YAML under any name": {"index": asYAML},
		"CRLF":                {"a.yaml": strings.ReplaceAll(asYAML, "\n", "\r\n")},
		"a file for each":     {"z/p.json": documents[0], "c.json": documents[1], "a/b/b.yaml": bundle, "d.yml": deprecations, "empty": ""},
		"files that are ignored": {
			".indexignore": "*.md\nobjects/\n*.json\n", "foo/.indexignore": "!catalog.json\n", "foo/catalog.json": asJSON, "README.md": "{", "foo/objects/csv.yaml": "kind: x", "a.json": "{",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, registry := NewWithT(t), fake.NewRegistry()
			registry.AddCatalog(index, fake.Catalog{Files: files, Platforms: []string{"mips", "mips64"}})
			for _, c := range []*catalog.Catalog{must(readFiles(files)), must(catalog.Read(t.Context(), registry.Client(), index, nil))} {
				g.Expect(c.Faults).To(BeEmpty())
				g.Expect(c.Packages).To(ConsistOf(HaveField("Channels", ConsistOf(And(HaveField("Head", "v1.0.0"), HaveField("Deprecation", "old"))))))
				g.Expect(c.Packages[0].Bundle("v1.0.0")).To(And(HaveField("Version", "1.0.0"), HaveField("MaxOpenShiftVersion", "4.20"),
					HaveField("Dependencies", Equal([]catalog.Dependency{{Text: "the package bar >=2.0.0", Package: "bar", VersionRange: ">=2.0.0"}}))))
				g.Expect(catalog.Images(c.Packages...)).To(Equal([]string{"a.example/bundle:1", "a.example/operator:1"}))
			}
		})
	}
}

func layerOf(files map[string]string) []byte {
	return []byte((&testdrive.Archive{Files: files}).Tars()["mirror_000001.tar"])
}

func TestALayersWhiteoutsHideThePackagesBelow(t *testing.T) {
	bar := strings.ReplaceAll(sound, "foo", "bar")
	for whiteout, want := range map[string]int{"unrelated": 2, ".wh.configs": 1, "configs/.wh.bar": 1, "configs/.wh..wh..opq": 1} {
		registry := fake.NewRegistry()
		registry.AddImage(index, fake.Image{
			Labels: map[string]string{fbc.ConfigsLabel: "/configs"},
			Layers: [][]byte{layerOf(map[string]string{"configs/bar/catalog.json": bar, "configs/foo/catalog.json": "{"}), layerOf(map[string]string{whiteout: ""})},
			Files:  map[string]string{"configs/foo/catalog.json": sound},
		})
		NewWithT(t).Expect(catalog.Read(t.Context(), registry.Client(), index, nil)).To(HaveField("Packages", HaveLen(want)), whiteout)
	}
}

func TestWhatOPMWouldRefuse(t *testing.T) {
	withEntries := func(entries string) string {
		return packageDoc + channelDoc("stable", entries) + bundleDoc("1.0.0") + bundleDoc("2.0.0") + bundleDoc("3.0.0")
	}
	replaced := func(old, replacement string) string { return strings.ReplaceAll(sound, old, replacement) }
	for want, text := range map[string]string{
		"line 4: the package foo is there twice": sound + packageDoc,
		"has the olm.channel stable twice":       sound + channelDoc("stable", `{"name":"v1.0.0"}`),
		"has the olm.bundle v1.0.0 twice":        sound + bundleDoc("1.0.0"),
		"lists v1.0.0 twice":                     replaced(`{"name":"v1.0.0"}`, `{"name":"v1.0.0"},{"name":"v1.0.0"}`),
		"both have the version 1.0.0":            sound + strings.ReplaceAll(channelDoc("fast", `{"name":"v1.0.0"}`)+bundleDoc("1.0.0"), "v1.0.0", "again"),
		"is no DNS label":                        replaced("foo", "Foo_"),
		`the default channel of foo, "", is not`: replaced(`,"defaultChannel":"stable"`, ""),
		"the channel fast of foo is empty":       sound + channelDoc("fast", ""),
		"has no head":                            replaced(`{"name":"v1.0.0"}`, `{"name":"v1.0.0","replaces":"v1.0.0"}`),
		"has several heads: v2.0.0, v3.0.0":      withEntries(`{"name":"v1.0.0"},{"name":"v2.0.0","replaces":"v1.0.0"},{"name":"v3.0.0","skipRange":"<3.0.0"}`),
		"replace one another in a cycle":         withEntries(`{"name":"v1.0.0","replaces":"v2.0.0"},{"name":"v2.0.0","replaces":"v1.0.0"},{"name":"v3.0.0","replaces":"v2.0.0"}`),
		"nothing leads to the head from v1.0.0":  withEntries(`{"name":"v1.0.0"},{"name":"v2.0.0","replaces":"v1.0.0"},{"name":"v3.0.0","replaces":"v2.0.0","skips":["v2.0.0"]}`),
		"v2.0.0 is in no channel":                sound + bundleDoc("2.0.0"),
		"lists v2.0.0, and there is no such":     sound + channelDoc("fast", `{"name":"v2.0.0"}`),
		"has 0 olm.package properties":           replaced(`"type":"olm.package"`, `"type":"other"`),
		"is no semantic version":                 replaced(`"version":"1.0.0"`, `"version":"1.0"`),
		`names "bar", and not foo`:               replaced(`"packageName":"foo"`, `"packageName":"bar"`),
		"has neither an image nor manifests":     replaced("a.example/bundle:1.0.0", ""),
		"which is not an image's name":           replaced("a.example/bundle", "a.example/ bundle"),
		"the skipRange of v1.0.0 does not parse": replaced(`{"name":"v1.0.0"}`, `{"name":"v1.0.0","skipRange":"<1.0.0 || || >2.0.0"}`),
		`for the unknown package "bar"`:          sound + strings.ReplaceAll(bundleDoc("2.0.0"), "foo", "bar"),
		`deprecates the olm.bundle "v0.1.0"`:     sound + `{"schema":"olm.deprecations","package":"foo","entries":[{"reference":{"schema":"olm.bundle","name":"v0.1.0"}}]}`,
	} {
		NewWithT(t).Expect(read(text).Faults).To(ConsistOf(And(HavePrefix("catalog.json: line "), ContainSubstring(want))))
	}
}

func TestWhatCannotBeReadSaysWhy(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	for text, want := range map[string]string{
		sound + "{\n\"a\": x}":            "a/b: line 5: ",
		sound + `{"schema":"olm.bundle"`:  "a/b: line 4: the file ends",
		sound + `{"name":"x"}`:            "a/b: line 4: it is not an object with a schema",
		"schema: olm.package\n---\na: [":  "a/b: line 3: ",
		"schema: olm.channel\nentries: 1": "a/b: line 1: entries has a value of the wrong type",
	} {
		g.Expect(errorOf(readFiles(map[string]string{"a/b": text}))).To(And(MatchError(catalog.ErrBadFile), MatchError(MatchRegexp("(?i)"+want))))
	}
	g.Expect(errorOf(readFiles(map[string]string{"a": `{"a":"` + strings.Repeat("x", 33<<20)}))).To(And(MatchError(metadata.ErrInvalidContent), MatchError(ContainSubstring("limit of 32 MiB"))))
	for label, want := range map[string]string{"operators.operatorframework.io.index.database.v1": "SQLite", "name": "has no label", fbc.ConfigsLabel: "absent or empty"} {
		registry.AddImage(index, fake.Image{Labels: map[string]string{label: "/x"}})
		g.Expect(errorOf(catalog.Read(t.Context(), registry.Client(), index, nil))).To(And(MatchError(catalog.ErrNotCatalog), MatchError(ContainSubstring(want))))
	}
	g.Expect(errorOf(read(sound).Select("bar"))).To(And(MatchError(catalog.ErrNoPackage), MatchError(HaveSuffix("which has foo"))))
}

func FuzzRead(f *testing.F) {
	f.Add(sound, "*.md")
	f.Add("schema: olm.package\nname: foo\n---\nschema: olm.channel\npackage: foo\nentries: [{name: a, skipRange: '>=1.x || <2'}]", "!a/**")
	f.Fuzz(func(t *testing.T, text, ignored string) {
		c, err := readFiles(map[string]string{"a/b": text, ".indexignore": ignored})
		if err != nil {
			NewWithT(t).Expect(printable.Text(err.Error())).To(Equal(err.Error()))
			return
		}
		for _, p := range c.Packages {
			if way, err := p.WayUp("", "v0", "0.0.1"); len(c.Faults) == 0 {
				NewWithT(t).Expect(len(way), err).To(BeNumerically("<=", len(p.Bundles)))
			}
		}
	})
}

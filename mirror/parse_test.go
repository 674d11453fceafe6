package mirror_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/mirror"
)

const (
	entries = `[{"source": "s.example/a", "mirrors": ["m.lab/a"]}]`
	idms    = `apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
metadata:
  name: release
spec:
  imageDigestMirrors:
  - source: s.example/a
    mirrors:
    - m.lab/a
status: {}
`
	idmsJSON = "{\n\t\"kind\": \"ImageDigestMirrorSet\",\n\t\"spec\": {\"imageDigestMirrors\": " + entries + "}\n}\n"
	conf     = `unqualified-search-registries = ["docker.io"]
[[registry]]
prefix = ""
location = "s.example/a/"
mirror-by-digest-only = true
future-key = 1
[[registry.mirror]]
location = "m.lab/a"
`
	unrelated = "kind: Deployment\nspec: {replicas: 1, imageContentSources: 5}\ndata: {8080: x}\nitems: none\n"
)

func indented(text string) string { return "    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n" }

// formats all hold one rule: from s.example/a to m.lab/a, for digests.
var formats = map[string]string{
	"an ImageDigestMirrorSet":     idms,
	"JSON":                        idmsJSON,
	"JSON values in a row":        `{"kind":"Namespace"}` + "\n" + idmsJSON,
	"an ImageContentSourcePolicy": "kind: ImageContentSourcePolicy\nspec: {repositoryDigestMirrors: " + entries + "}\n",
	"a HostedCluster":             "kind: HostedCluster\nspec: {fips: false, imageContentSources: " + entries + "}\n",
	"an install-config":           "apiVersion: v1\nbaseDomain: lab\nimageContentSources: []\nimageDigestSources: " + entries + "\n",
	"an install-config fragment":  "imageContentSources: " + entries + "\n",
	"unrelated objects":           unrelated + "---\n" + idms + "---\njust text\n",
	"a List":                      "kind: List\nitems:\n  -\n" + indented(unrelated) + "  -\n" + indented(idms),
	"a list without kinds":        `{"items": [{"spec": {"imageDigestMirrors": ` + entries + `}}]}` + "\n",
	"entries that lead nowhere": idms + "---\nkind: ImageTagMirrorSet\nspec: {imageTagMirrors: [" +
		"{source: s.example/a, mirrorSourcePolicy: NeverContactSource}, {source: s.example/a/b, mirrors: [s.example/a/b]}]}\n",
	"a registries.conf": conf,
	"a ConfigMap":       "kind: ConfigMap\ndata:\n  ca-bundle.crt: x\n  registries.conf: |\n" + indented(conf),
}

func TestFormats(t *testing.T) {
	want := []mirror.Rule{rule("s.example/a", mirror.DigestsOnly, "m.lab/a")}
	for name, text := range formats {
		t.Run(name, func(t *testing.T) {
			saved := []string{text, strings.ReplaceAll(text, "\n", "\r\n"), "\ufeff" + text, text + "\n\n  \n", strings.TrimSpace(text)}
			if name != "JSON values in a row" {
				saved = append(saved, "# A comment = here\n\n"+text+"# and here\n")
			}
			if name != "JSON values in a row" && text != conf {
				saved = append(saved, "---\n---\n"+text+"---\n# empty\n---\n")
			}
			for _, data := range saved {
				NewWithT(t).Expect(mirror.Parse([]byte(data))).To(Equal(want), data)
			}
		})
	}
}

func TestFormatsWithoutRules(t *testing.T) {
	for _, text := range []string{
		"kind: List\nitems: []", "kind: ImageTagMirrorSet\nspec: {}", "kind: HostedCluster\nspec: {fips: true}", "baseDomain: lab", "[aliases]\n'a' = 'b.io/a'",
	} {
		NewWithT(t).Expect(mirror.Parse([]byte(text))).To(BeEmpty(), text)
	}
}

func TestPoliciesAndModes(t *testing.T) {
	const neverContact = `[{source: s.example, mirrors: [m.lab], mirrorSourcePolicy: NeverContactSource, sourcePolicy: NeverContactSource}]`
	for text, want := range map[string]mirror.Rule{
		"kind: ImageTagMirrorSet\nspec: {imageTagMirrors: " + neverContact + "}":                never(rule("s.example", mirror.TagsOnly, "m.lab")),
		"imageDigestSources: " + neverContact:                                                   never(rule("s.example", mirror.DigestsOnly, "m.lab")),
		"kind: ImageContentSourcePolicy\nspec: {repositoryDigestMirrors: " + neverContact + "}": rule("s.example", mirror.DigestsOnly, "m.lab"),
	} {
		NewWithT(t).Expect(mirror.Parse([]byte(text))).To(Equal([]mirror.Rule{want}), text)
	}
}

func TestRegistriesConf(t *testing.T) {
	set := must(mirror.New(must(mirror.Parse([]byte(`
[[registry]]
prefix = "a.example/foo"
location = "b.example/bar"
insecure = true
mirror = [
  {location = "z.lab", pull-from-mirror = "tag-only"},
  {location = "y.lab", insecure = true},
  {location = "x.lab", pull-from-mirror = "digest-only"},
]
[[registry]]
prefix = "a.example/foo"
location = "ignored.example"
[[registry]]
prefix = "a.example/foo/app:1"
location = "ignored.example/app:2"
[[registry]]
prefix = "*.blocked.example"
blocked = true
mirror = [{location = "m.lab"}]
[[registry]]
prefix = "*.moved.example"
location = "m.lab/moved"
`)))...))
	for imageRef, want := range map[string][]string{
		"a.example/foo/app:1":     {"z.lab/app:1", "y.lab/app:1!", "b.example/bar/app:1!"},
		"a.example/foo/app@D":     {"y.lab/app@D!", "x.lab/app@D", "b.example/bar/app@D!"},
		"r.blocked.example/app:1": {"m.lab/app:1"},
		"r.moved.example/app:1":   {"m.lab/moved/app:1"},
	} {
		NewWithT(t).Expect(candidates(set, imageRef)).To(Equal(want), imageRef)
	}
}

func TestTheOrderOfConfigMapsDoesNotMatter(t *testing.T) {
	one, other := formats["a ConfigMap"], strings.ReplaceAll(formats["a ConfigMap"], "m.lab", "z.lab")
	for _, text := range []string{one + "---\n" + other, other + "---\n" + one} {
		set := must(mirror.New(must(mirror.Parse([]byte(text)))...))
		NewWithT(t).Expect(candidates(set, "s.example/a@D")).To(Equal([]string{"m.lab/a@D", "z.lab/a@D", "s.example/a@D"}))
	}
}

func TestBadFiles(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(idms, from, to, 1) }
	const registry = "[[registry]]\nlocation = 's.example'\n"
	for text, want := range map[string]string{
		"":                            "found no ImageDigestMirrorSet",
		unrelated:                     "found no ImageDigestMirrorSet",
		`{"auths": {"a": "s3cr3t"}}`:  "found no ImageDigestMirrorSet",
		"[package]\nname = 'x'":       "found no ImageDigestMirrorSet",
		"a: [":                        "not YAML or JSON: line 1",
		"pullSecret: !!int s3cr3t":    "not YAML or JSON",
		"? [s3cr3t]\n: x":             "not YAML or JSON",
		idms + idms:                   `the key "apiVersion" is repeated`,
		"items: &a [{items: *a}]":     "contains itself",
		strings.Repeat(" ", 16<<20+1): "limit of 16 MiB",

		edit("m.lab/a", "<registry.example.com:8443>/a"):                       `ImageDigestMirrorSet "release": imageDigestMirrors[0]: mirror "<registry.example.com:8443>/a"`,
		edit("m.lab/a", "user:s3cr3t@m.lab/a"):                                 `mirror "***@m.lab/a"`,
		edit("m.lab/a", `"m.lab/\e[2J"`):                                       `mirror "m.lab/\x1b[2J"`,
		edit("m.lab/a", "[fd00::1]"):                                           `mirror "[…]"`,
		edit("- m.lab/a", "  m.lab/a"):                                         `mirrors "m.lab/a": it is not a list`,
		edit("mirrors:", "mirror:"):                                            `it has "mirror", and no mirrors`,
		edit("imageDigestMirrors", "imageTagMirrors"):                          `spec has "imageTagMirrors", and no imageDigestMirrors`,
		edit("mirrors:", "mirrorSourcePolicy: Never\n    mirrors:"):            `mirrorSourcePolicy "Never": want`,
		"kind: ImageTagMirrorSet\nspec: {imageTagMirrors: x}":                  "imageTagMirrors is not a list",
		"kind: ImageTagMirrorSet\nspec: [x]":                                   "spec is not an object",
		"imageDigestSources: " + entries + "\nimageContentSources: " + entries: "it has both",

		strings.Repeat("a: 1\n", 50000):                                      "limit of 2048 keys",
		`a=["]",` + strings.Repeat(`["]", # ]`+"\n", 100000):                 "limit of 32",
		strings.Repeat("a.", 6000) + "a=1":                                   "limit of 32",
		edit("spec:\n  imageD", "imageD"):                                    "indented wrongly",
		"[[registry]\n":                                                      "not a registries.conf",
		registry + "[registries.block]\nregistries = ['a']":                  "version 1",
		"[[registry]]\nlocation = 'https://s.io'":                            `[[registry]] number 1: source "https://s.io"`,
		"[[registry]]\nprefix = 's.example'":                                 "it needs a location",
		"[[registry]]\nprefix = '*.example/a'":                               "nothing may follow",
		registry + "blocked = 'yes'":                                         "not a registries.conf",
		registry + "pull-from-mirror = 'all'":                                "belongs in a [[registry.mirror]]",
		registry + "mirror = [{}]":                                           `mirror "": it is empty`,
		registry + registry + "insecure = true":                              "listed twice",
		registry + "mirror = [{location = 'm.lab', pull-from-mirror = 'x'}]": `pull-from-mirror "x": want`,
		registry + "mirror-by-digest-only = true\nmirror = [{location = 'm.lab', pull-from-mirror = 'all'}]": "cannot be combined",
		"kind: ConfigMap\nmetadata: {name: cm}\ndata: {registries.conf: '[[registry]]'}":                     `ConfigMap "cm": [[registry]] number 1`,
	} {
		NewWithT(t).Expect(errorOf(mirror.Parse([]byte(text)))).To(
			And(MatchError(mirror.ErrInvalidRules), MatchError(And(ContainSubstring(want), Not(ContainSubstring("s3cr3t"))))), want)
	}
}

func directoryOf(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func TestLoad(t *testing.T) {
	t.Run("a directory's other files are skipped", func(t *testing.T) {
		dir := directoryOf(t, map[string]string{
			"no-extension": idms, "catalog.yaml": unrelated, "signature.json": "\x00\x01", "README.md": "Use\n```\n" + idms + "```: :\n",
			".idms.yaml.swp": "imageDigestMirrors: [", "nested/idms.yaml": strings.ReplaceAll(idms, "m.lab", "nested.lab"), "empty": "",
			"idms.yaml.bak": strings.ReplaceAll(idms, "m.lab", "old.lab"),
		})
		NewWithT(t).Expect(os.Symlink("gone", filepath.Join(dir, "latest.tar"))).To(Succeed())
		NewWithT(t).Expect(mirror.Load(dir)).To(Equal([]mirror.Rule{rule("s.example/a", mirror.DigestsOnly, "m.lab/a")}))
	})

	t.Run("a broken file is an error that names it, in a directory too", func(t *testing.T) {
		for content, want := range map[string]string{idms + "  : [": "not YAML", "[registry]\nblocked = true": "not a registries.conf", strings.Replace(idms, "m.lab", "<registry.example.com:8443>", 1): "<registry.example.com:8443>"} {
			dir := directoryOf(t, map[string]string{"idms.yaml": content})
			for _, path := range []string{dir, filepath.Join(dir, "idms.yaml")} {
				NewWithT(t).Expect(errorOf(mirror.Load(path))).To(MatchError(And(ContainSubstring(filepath.Join(dir, "idms.yaml")), ContainSubstring(want))))
			}
		}
	})

	t.Run("a file named on its own must hold a known format", func(t *testing.T) {
		dir := directoryOf(t, map[string]string{"idms.yaml": idms, "other.yaml": unrelated})
		NewWithT(t).Expect(errorOf(mirror.Load(filepath.Join(dir, "idms.yaml"), filepath.Join(dir, "other.yaml")))).To(MatchError(mirror.ErrInvalidRules))
		NewWithT(t).Expect(errorOf(mirror.Load(filepath.Join(dir, "absent")))).To(MatchError(fs.ErrNotExist))
	})

	t.Run("a later drop-in replaces a whole entry, and a backup is no drop-in", func(t *testing.T) {
		entry := func(prefix, extra, location string) string {
			return "[[registry]]\nlocation = '" + prefix + "'\n" + extra + "\nmirror = [{location = '" + location + "'}]\n"
		}
		dir := directoryOf(t, map[string]string{
			"registries.conf":                  entry("a.example", "blocked = true", "main.lab") + entry("b.example", "", "main.lab"),
			"registries.conf.d/10.conf":        entry("a.example", "", "ten.lab"),
			"registries.conf.d/20.conf":        entry("A.example", "", "twenty.lab"),
			"registries.conf.d/30.conf.backup": entry("a.example", "", "backup.lab"),
			"policy.json":                      `{"default": []}`,
		})
		for _, paths := range [][]string{{dir}, {filepath.Join(dir, "registries.conf"), filepath.Join(dir, "registries.conf.d")}} {
			set := must(mirror.New(must(mirror.Load(paths...))...))
			NewWithT(t).Expect(candidates(set, "a.example/x:1")).To(Equal([]string{"twenty.lab/x:1", "a.example/x:1"}))
			NewWithT(t).Expect(candidates(set, "b.example/x:1")).To(Equal([]string{"main.lab/x:1", "b.example/x:1"}))
		}
	})
}

// unstructured has the shape of Kubernetes' type, whose method is on the pointer.
type unstructured struct{ Object map[string]json.RawMessage }

func (u *unstructured) MarshalJSON() ([]byte, error) { return json.Marshal(u.Object) }

func TestFromObjects(t *testing.T) {
	type typed struct {
		Kind string `json:"kind,omitempty"`
		Spec struct {
			Mirrors json.RawMessage `json:"imageTagMirrors,omitempty"`
		} `json:"spec"`
	}
	type typedList struct {
		Items []typed `json:"items"`
	}
	var itms typed
	itms.Spec.Mirrors = json.RawMessage(entries)
	loose := unstructured{map[string]json.RawMessage{"spec": must(json.Marshal(itms.Spec))}}

	g, want := NewWithT(t), []mirror.Rule{rule("s.example/a", mirror.TagsOnly, "m.lab/a")}
	g.Expect(mirror.FromObjects(itms, typed{})).To(Equal(want))
	g.Expect(mirror.FromObjects(&typedList{[]typed{itms}}, &typedList{}, nil)).To(Equal(want))
	g.Expect(mirror.FromObjects([]unstructured{loose}...)).To(Equal(want))
	g.Expect(mirror.FromObjects[any](loose, []typed{})).To(Equal(want))
	g.Expect(mirror.FromObjects[typed]()).To(BeEmpty())
	g.Expect(errorOf(mirror.FromObjects(make(chan int)))).To(MatchError(mirror.ErrInvalidRules))
}

func FuzzParse(f *testing.F) {
	for _, text := range formats {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		rules, err := mirror.Parse(data)
		var set *mirror.Set
		if err == nil {
			set, err = mirror.New(rules...)
		}
		if err != nil {
			NewWithT(t).Expect(err).To(And(MatchError(mirror.ErrInvalidRules), MatchError(Not(MatchRegexp(`[[:cntrl:]]`)))))
		}
		for _, c := range set.WithTags().Candidates(reference("s.example/a/b:1")) {
			NewWithT(t).Expect(reference(c.String())).To(Equal(c.Ref))
		}
	})
}

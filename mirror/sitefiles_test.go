package mirror_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// places has where each of some names is looked for.
type places map[string][]string

var (
	mirrored    = places{"s.example/a@D": {"m.lab/a@D", "s.example/a@D"}}
	mirrorsOnly = places{"s.example/a@D": {"m.lab/a@D"}}
	neverIDMS   = strings.Replace(idms, "    mirrors:", "    mirrorSourcePolicy: NeverContactSource\n    mirrors:", 1)
)

func icsp(entries string) string {
	return "kind: ImageContentSourcePolicy\nspec: {repositoryDigestMirrors: [" + entries + "]}\n"
}

func configMap(content string) string {
	return fmt.Sprintf("kind: ConfigMap\nmetadata: {name: pool}\ndata: {config: %q}\n", content)
}

func machineConfig(path, contents string) string {
	return fmt.Sprintf("kind: MachineConfig\nmetadata: {name: 99-m}\nspec: {config: {storage: {files: [{path: %s, contents: {%s}}]}}}\n", path, contents)
}

func dataURL(content string) string {
	return fmt.Sprintf("source: 'data:text/plain;charset=utf-8;base64,%s'", base64.StdEncoding.EncodeToString([]byte(content)))
}

func gzipped(content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write([]byte(content)))
	must(0, w.Close())
	return packed.String()
}

func image(sources string) string {
	return "apiVersion: config.openshift.io/v1\nkind: Image\nmetadata: {name: cluster}\nspec: {registrySources: {" + sources + "}}\n"
}

func TestSiteFiles(t *testing.T) {
	const (
		mainConf, dropIn = "/etc/containers/registries.conf", "/etc/containers/registries.conf.d/99.conf"
		entry            = "[[registry]]\nlocation = 's.example/a'\n"
		plainConf        = entry + "mirror = [{location = 'm.lab/a'}]\n"
		good             = "{source: s.example/a, mirrors: [m.lab/a]}"
	)
	type files = map[string]string
	for _, test := range []struct {
		name     string
		files    files
		want     places
		warnings []string
	}{
		{"an ICSP has trailing slashes", files{"f": icsp("{source: s.example/a/, mirrors: [m.lab/a//]}")}, mirrored, nil},
		{"a HostedCluster has them", files{"f": "kind: HostedCluster\nspec: {imageContentSources: [{source: s.example/a/, mirrors: [m.lab/a/]}]}"}, mirrored, nil},
		{"an ICSP source has a tag", files{"f": icsp("{source: 't.example/a:1', mirrors: [m.lab/t]}," + good)}, mirrored, []string{`f: ImageContentSourcePolicy: repositoryDigestMirrors[0]: source "t.example/a:1"`}},
		{"an ICSP mirror has a digest", files{"f": icsp("{source: s.example/a, mirrors: ['x.lab/a" + atDigest + "', m.lab/a]}")}, mirrored, []string{`mirror "x.lab/a@sha256:`}},
		{"an ICSP has a policy", files{"f": icsp("{source: s.example/a, mirrors: [m.lab/a], mirrorSourcePolicy: NeverContactSource}")}, mirrored, []string{`"mirrorSourcePolicy" is unknown here`}},
		{"the policy is beside the list", files{"f": strings.Replace(idms, "status: {}", "  mirrorSourcePolicy: NeverContactSource", 1)}, mirrored, []string{`"release": mirrorSourcePolicy is beside`}},
		{"an install-config's is", files{"f": "imageDigestSources: " + entries + "\nsourcePolicy: NeverContactSource"}, mirrored, []string{"sourcePolicy is beside"}},
		{"the policy is misspelt", files{"f": strings.Replace(neverIDMS, "Policy", "Polcy", 1)}, mirrored, []string{`imageDigestMirrors[0]: the key "mirrorSourcePolcy"`}},
		{"one entry's mirrors are misspelt", files{"f": icsp("{source: t.example, mirror: [m.lab]}," + good)}, mirrored, []string{`it has "mirror", and no mirrors`}},
		{"another file has the wrong list", files{"f": idms, "g": strings.Replace(idms, "kind: ImageDigest", "kind: ImageTag", 1)}, mirrored, []string{`g: ImageTagMirrorSet "release": spec has "imageDigestMirrors"`}},
		{"an entry has only a policy", files{"f": "imageDigestSources: [" + good + ", {source: t.example, sourcePolicy: NeverContactSource}]"}, mirrored, []string{"a cluster drops it"}},

		{"a registries.conf has unknown keys", files{"f": "blocked = true\n" + entry + "block = true\n[[registry.mirror]]\nlocation = 'm.lab/a'\ninsecur = true\n"}, mirrored, []string{`"blocked"`, `"registry.block"`, `"registry.mirror.insecur"`}},
		{"it is only comments", files{"f": idms, "registries.conf": "# [[registry]]\n\n# location = 'x'\n", "registries.conf.d/empty.conf": ""}, mirrored, nil},
		{"a source is a short name with a tag", files{"f": icsp("{source: 'nginx:latest', mirrors: [m.lab/n]}, " + good)}, mirrored, []string{`"nginx:latest"`}},
		{"lines end in CR, after a comment", files{"f": strings.ReplaceAll("# rules\n"+idms, "\n", "\r")}, mirrored, nil},
		{"a drop-in is hidden", files{"registries.conf.d/.1.conf": plainConf}, mirrored, nil},
		{
			"a later drop-in spells a blocked host otherwise",
			files{"registries.conf.d/1.conf": entry + "blocked = true", "registries.conf.d/2.conf": strings.Replace(plainConf, "s.example", "S.example", 1)}, mirrorsOnly, nil,
		},
		{"an earlier entry spells it otherwise", files{"f": strings.Replace(plainConf, "s.example", "S.example", 1) + entry + "blocked = true"}, mirrorsOnly, []string{"an earlier entry"}},
		{
			"an Image's wildcards cover hosts with ports",
			files{"f": icsp("{source: 's.example:5000/a', mirrors: ['m.lab:5000/a']}"), "g": image("blockedRegistries: ['*.example'], insecureRegistries: ['*.lab']")},
			places{"s.example:5000/a@D": {"m.lab:5000/a@D!"}}, nil,
		},
		{"a MachineConfig does not parse", files{"f": idms, "g": machineConfig(dropIn, dataURL(plainConf)) + "kind: again\n"}, mirrored, []string{"g: it seems to hold rules"}},
		{"a MachineConfig is in a subdirectory", files{"f": idms, "openshift/g.yaml": machineConfig(dropIn, dataURL(plainConf))}, mirrored, []string{"g.yaml: it seems to hold rules"}},
		{"a MachineConfig is in a policy's string", files{"f": idms, "g": fmt.Sprintf("kind: Policy\nraw: %q", machineConfig(dropIn, dataURL(plainConf)))}, mirrored, []string{"raw: it seems to hold rules"}},
		{"a MachineConfig's file is local", files{"f": idms, "g": machineConfig(dropIn, "local: ban.conf")}, mirrored, []string{"in another file"}},
		{"a Butane config's file is local", files{"f": idms, "g": "storage: {files: [{path: " + dropIn + ", contents: {local: ban.conf}}]}"}, mirrored, []string{"files[0]: it seems to hold rules"}},
		{"a ConfigMap has inline tables", files{"f": configMap("registry = [{location = 's.example/a', mirror = [{location = 'm.lab/a'}]}]")}, mirrored, nil},
		{"a list and its parent lack their plurals", files{"f": idms, "g": strings.Replace(image("blockedRegistry: [s.example]"), "Sources", "Source", 1)}, mirrored, []string{"blockedRegistry: it seems"}},
		{"it is empty", files{"f": idms, "registries.conf": "\n"}, mirrored, []string{"registries.conf: it is empty"}},
		{"it has odd entries", files{"f": "[[registry]]\nlocation = 't.example/A'\n[[registry]]\nlocation = 't.example/a:1'\n" + entry + "mirror = [{location = 'x.lab/a b'}, {location = 'm.lab/a'}]"}, mirrored, []string{"number 1", "number 2", `number 3: mirror "x.lab/a b"`}},
		{
			"an entry for a tag has a URL for its location", files{"f": plainConf + "[[registry]]\nprefix = 't.example/a:1'\nlocation = 'https://t.example/a'"},
			mirrored, []string{"matches no image", "number 2: a location is empty or starts with http"},
		},
		{
			"an entry for a digest has a URL for a mirror", files{"f": plainConf + "[[registry]]\nlocation = 't.example/a" + atDigest + "'\nmirror = [{location = 'http://x.lab/a'}]"},
			mirrored, []string{`mirror "http://x.lab/a"`, "matches no image", "a node refuses the whole file"},
		},
		{
			"an entry for a tag has an empty mirror", files{"f": plainConf + "[[registry]]\nlocation = 't.example/a:1/b'\nmirror = [{location = '/'}]"},
			mirrored, []string{`mirror ""`, "matches no image", "a node refuses the whole file"},
		},
		{"a prefix's location is odd", files{"f": "[[registry]]\nprefix = 's.example/a'\nlocation = 'T/T'\nmirror = [{location = 'm.lab/a'}]"}, mirrorsOnly, []string{`location "T/T"`}},
		{
			"another entry's mirror lies under such a prefix", files{"f": plainConf + "[[registry]]\nprefix = 'm.lab'\nlocation = 'T/T'"},
			places{"s.example/a@D": mirrored["s.example/a@D"], "m.lab/b:1": {}}, []string{`location "T/T"`},
		},
		{"a blocked entry's only mirror is odd", files{"f": entry + "blocked = true\nmirror = [{location = 'X/Y'}]"}, places{"s.example/a:1": {}}, []string{`mirror "X/Y"`}},
		{"a prefix is repeated", files{"f": plainConf + entry}, mirrored, []string{"an earlier entry"}},
		{
			"it is version 1, with version 2 drop-ins",
			files{"registries.conf": "[registries.insecure]\nregistries = ['i.example']\n[registries.block]\nregistries = ['b.example/', 's.example/a']\n", "registries.conf.d/1.conf": plainConf},
			places{"i.example/x:1": {"i.example/x:1!"}, "b.example/x:1": {}, "s.example/a@D": mirrored["s.example/a@D"]}, nil,
		},
		{"it mixes in version 1 with a capital", files{"f": plainConf + "[Registries.block]\nregistries = ['b.example']"}, places{"b.example/x:1": {}, "s.example/a@D": mirrored["s.example/a@D"]}, []string{"are version 1"}},
		{"those tables have a URL and a repeat", files{"f": plainConf + "[Registries.insecure]\nregistries = ['https://i.example', 's.example/a']"}, mirrored, []string{"are version 1", "https://i.example", "listed twice", "an earlier entry"}},
		{"that key is not a table", files{"f": "Registries = 1\n" + plainConf}, mirrored, []string{"a node refuses the whole file"}},
		{"it has search registries and aliases", files{"f": conf + "[aliases]\n'tool' = 'q.example/tool'"}, mirrored, []string{"future-key", "search registries is not applied", "[aliases] is not applied"}},
		{"it is in UTF-16", files{"x.conf": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainConf))}, mirrored, nil},
		{"an unrelated document repeats a key", files{"f": idms + "\n---\nkind: ConfigMap\nmetadata: {namespace: a, namespace: b}\n"}, mirrored, nil},
		{"a ban is in UTF-16 with no byte-order mark", files{"f": idms, "g.yaml": must(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(neverIDMS))}, mirrored, []string{"g.yaml: it seems to hold rules"}},
		{"it is big-endian TOML", files{"f": idms, "g": must(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().String(plainConf))}, mirrored, []string{"g: it seems to hold rules"}},

		{"a NodePool's ConfigMap holds a mirror set", files{"f": configMap(neverIDMS)}, mirrorsOnly, nil},
		{"it holds a MachineConfig", files{"f": configMap(machineConfig(dropIn, dataURL(plainConf)))}, mirrored, nil},
		{"it holds broken YAML", files{"f": idms, "g": configMap(neverIDMS + "  : [")}, mirrored, []string{`g: ConfigMap "pool": "config": it seems to hold rules, but is not YAML`}},
		{"it holds a ban with a bad mirror", files{"f": configMap(strings.Replace(neverIDMS, "m.lab", "<mirror>", 1))}, places{"s.example/a:1": {}}, []string{`mirror "<mirror>/a"`}},
		{"it holds a misspelt ban", files{"f": configMap(strings.Replace(neverIDMS, "NeverContactSource", "Never", 1))}, mirrorsOnly, []string{`"Never": want`}},
		{"its policy is not the cluster's", files{"f": idms, "g": configMap(neverIDMS)}, mirrorsOnly, []string{"has two policies"}},
		{"a MachineConfig has the main file", files{"f": machineConfig(mainConf, "source: 'data:,"+url.PathEscape(plainConf)+"'")}, mirrored, nil},
		{"it has a compressed drop-in", files{"f": machineConfig(dropIn, "compression: gzip, "+dataURL(gzipped(plainConf)))}, mirrored, nil},
		{"it blocks a mirror set's source", files{"f": idms, "g": machineConfig(dropIn, dataURL(entry+"blocked = true"))}, mirrorsOnly, nil},
		{"it lists a banned source without the ban", files{"f": neverIDMS, "g": machineConfig(dropIn, dataURL(plainConf))}, mirrorsOnly, nil},
		{"its ban is in an entry with a fault", files{"f": idms, "g": machineConfig(dropIn, dataURL(entry+"blocked = true\npull-from-mirror = 'all'"))}, mirrorsOnly, []string{"pull-from-mirror belongs"}},
		{"its file is elsewhere", files{"f": idms, "g": machineConfig(dropIn, "source: 'https://files.example/x'")}, mirrored, []string{"99.conf\": it is not read: its source is not a data URL"}},
		{"its file unpacks past the limit", files{"f": idms, "g": machineConfig(dropIn, "compression: gzip, "+dataURL(gzipped(strings.Repeat("#", 17<<20))))}, mirrored, []string{"limit of 16 MiB"}},
		{"its file has a name that a node ignores", files{"f": idms, "g": machineConfig(dropIn+".off", dataURL(plainConf))}, mirrored, []string{"files[0]: it seems to hold rules"}},

		{
			"the cluster's Image blocks a host", files{"f": idms, "g": image("blockedRegistries: [s.example, '*.blocked.example']")},
			places{"s.example/a@D": {"m.lab/a@D"}, "s.example/b@D": {}, "x.y.blocked.example/a:1": {}, "t.example/a:1": {"t.example/a:1"}}, nil,
		},
		{
			"it blocks a part of a source, which keeps the broadest source's mirrors",
			files{"f": icsp("{source: s.example, mirrors: [broad.lab]}," + good), "g": image("blockedRegistries: [s.example/a/b]")},
			places{"s.example/a/b/c@D": {"broad.lab/a/b/c@D"}, "s.example/a/c@D": {"m.lab/a/c@D", "s.example/a/c@D"}}, nil,
		},
		{
			"it declares hosts insecure", files{"f": idms, "g": image("insecureRegistries: [m.lab, '*.example']")},
			places{"s.example/a@D": {"m.lab/a@D!", "s.example/a@D!"}, "m.lab/x:1": {"m.lab/x:1!"}}, nil,
		},
		{
			"it has lists that are not applied", files{"f": idms, "g": image("allowedRegistries: [m.lab], blockedRegistries: ['https://x'], blockedRegistry: [y]")}, mirrored,
			[]string{"both allowedRegistries and blockedRegistries", `blockedRegistries[0]: source "https://x"`, `"blockedRegistry" is unknown`},
		},

		{"a PolicyGenerator patches in a list", files{"f": idms, "g": "kind: PolicyGenerator\npolicies: [{manifests: [{patches: [{spec: {imageDigestMirrors: " + entries + "}}]}]}]"}, mirrored, []string{"g: PolicyGenerator: policies[0].manifests[0].patches[0].spec.imageDigestMirrors: it seems"}},
		{"a kind is misspelt", files{"f": idms, "g": strings.Replace(idms, "MirrorSet", "Mirrorset", 1)}, mirrored, []string{`g: ImageDigestMirrorset "release": spec.imageDigestMirrors`}},
		{"a JSON patch adds an entry", files{"f": idms, "g": `[{"op": "add", "path": "/spec/x/-", "value": ` + strings.Trim(entries, "[]") + `}]`}, mirrored, []string{"value: it seems"}},
		{"a Secret holds an install-config", files{"f": idms, "g": "kind: Secret\ndata: {c: " + base64.StdEncoding.EncodeToString([]byte(formats["an install-config"])) + "}"}, mirrored, []string{"g: Secret: data.c: it seems"}},
		{"a HostedCluster has its guests' bans", files{"f": "kind: HostedCluster\nspec: {imageContentSources: " + entries + ", configuration: {image: {registrySources: {blockedRegistries: [x.example]}}}}"}, mirrored, []string{"blockedRegistries: it seems"}},
		{"a template does not parse", files{"f": idms, "g": "spec: {{ x }: {imageTagMirrors: []"}, mirrored, []string{"g: it seems to hold rules, but is not read"}},
		{"there are backups and subdirectories", files{"f": idms, "f.bak": idms, "sub/deeper/g.yaml": idms, "..data/f.yaml": idms, "README.md": "`" + idms}, mirrored, []string{"f.bak: it has a backup's name", "g.yaml: it seems"}},
		{"a drop-in has another ending", files{"registries.conf": plainConf, "registries.conf.d/1.toml": entry}, mirrored, []string{"1.toml: beside *.conf files"}},
		{
			"an object repeats itself as kubectl prints it, beside other programs' files",
			files{"f": strings.Replace(idms, "  name:", "  annotations: {kubectl.kubernetes.io/last-applied-configuration: '"+strings.ReplaceAll(idmsJSON, "\n", "")+"'}\n  name:", 1), "storage.conf": "[storage]\ndriver = 'x'", "g": unrelated},
			mirrored, nil,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			g, dir := NewWithT(t), directoryOf(t, test.files)
			var reader mirror.Reader
			rules, err := reader.Load(dir)
			g.Expect(err).To(Succeed())
			g.Expect(mirror.Load(dir)).To(Equal(rules))
			for name, want := range test.want {
				g.Expect(candidates(must(mirror.New(rules...)), name)).To(Equal(want), name)
			}
			want := make([]OmegaMatcher, len(test.warnings))
			for i, text := range test.warnings {
				want[i] = HaveField("String()", And(HavePrefix(dir+string(filepath.Separator)), ContainSubstring(text)))
			}
			g.Expect(reader.Warnings).To(HaveExactElements(want))
		})
	}
}

func TestWarnings(t *testing.T) {
	t.Run("a registries.conf of comments alone has no rules", func(t *testing.T) {
		NewWithT(t).Expect(mirror.Parse([]byte("# unqualified-search-registries = []\n"))).To(BeEmpty())
	})

	t.Run("only those about names without a host are marked so", func(t *testing.T) {
		var reader mirror.Reader
		must(reader.Parse([]byte(conf)))
		NewWithT(t).Expect(reader.Warnings).To(HaveExactElements(HaveField("ShortNames", false), HaveField("ShortNames", true)))
	})

	t.Run("overrides lose a trailing slash, and warn of a pair that is left out", func(t *testing.T) {
		g, reader := NewWithT(t), &mirror.Reader{}
		g.Expect(reader.ParseImageOverrides("s.example/=m.lab/a/,t.example/a:1=m.lab,junk")).To(Equal([]mirror.Rule{all("s.example", "m.lab/a")}))
		g.Expect(reader.Warnings).To(HaveExactElements(HaveField("Text", ContainSubstring("t.example/a:1")), HaveField("Text", ContainSubstring("junk"))))
		g.Expect(mirror.FromMap(map[string][]string{"s.example/": {"m.lab/a/"}})).To(Equal([]mirror.Rule{all("s.example", "m.lab/a")}))
	})

	t.Run("an Image that is read apart from the mirror sets joins them all the same", func(t *testing.T) {
		type object = map[string]map[string]map[string][]string
		reader := &mirror.Reader{}
		bans := must(reader.FromObjects(object{"spec": {"registrySources": {"blockedRegistries": {"s.example/a"}, "allowedRegistries": {"x.example"}}}}))
		set := must(mirror.New(slices.Concat(bans, must(mirror.Parse([]byte(idms))))...))
		NewWithT(t).Expect(candidates(set, "s.example/a@D")).To(Equal([]string{"m.lab/a@D"}))
		NewWithT(t).Expect(reader.Warnings).To(HaveLen(1))
	})

	t.Run("there is a limit on them, and they are safe to print", func(t *testing.T) {
		reader := &mirror.Reader{}
		must(reader.Parse([]byte(icsp(strings.Repeat(`{source: s.example, mirrors: [m.lab], "\e[2J": 1},`, 500)))))
		g := NewWithT(t)
		g.Expect(reader.Warnings).To(And(HaveLen(101), HaveEach(HaveField("Text", Not(MatchRegexp(`[[:cntrl:]]`))))))
		g.Expect(reader.Warnings[100].Text).To(ContainSubstring("more than 100 warnings"))
	})
}

func TestInheritedMirrorsHaveALimit(t *testing.T) {
	var mirrors, scopes []string
	for i := range 150 {
		mirrors, scopes = append(mirrors, fmt.Sprintf("m%d.lab/a", i)), append(scopes, fmt.Sprintf("s.example/a/r%d", i))
	}
	rules := must(mirror.Parse([]byte(image("insecureRegistries: [" + strings.Join(scopes, ", ") + "]"))))
	g := NewWithT(t)
	g.Expect(mirror.New(append(rules, all("s.example/a", mirrors[:100]...))...)).NotTo(BeNil())
	g.Expect(errorOf(mirror.New(append(rules, all("s.example/a", mirrors...))...))).To(MatchError(ContainSubstring("limit of 20000 mirrors")))
}

func TestAYAMLErrorSaysWhatToDo(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(idms, ": ", ":\u00a0", 1):                 "no-break spaces",
		"```yaml\n" + idms + "```\n":                              "Markdown fence",
		"// The site's rules.\n{\n\"kind\": \"List\"}":            "start with //",
		strings.Replace(idms, "  name", "\tname", 1):              "spaces, not tabs",
		strings.Replace(idms, "s.example/a", "*.example", 1):      "quotes around a value that starts with *",
		strings.Replace(idms, "m.lab/a", "[fd00::1]:5000/a", 1):   "quotes around an IPv6 address",
		strings.Replace(idms, "    mirrors:", "   mirrors:", 1):   "check the indentation",
		strings.Replace(idms, "name: release", `name: "x`, 1):     "a quote is not closed",
		strings.Replace(idms, "status: {}", "status: {a: [1}", 1): "a bracket is not closed",
		strings.Replace(idms, "release", "r\xe9lease", 1):         "save it as UTF-8",
		idms + idms: "is a --- missing?",
	} {
		NewWithT(t).Expect(errorOf(mirror.Parse([]byte(text)))).To(MatchError(ContainSubstring(want)))
	}
}

func TestASetsRulesMakeTheSameSet(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	names := []string{"a.one.example", "a.one.example/x", "a.one.example/x/y", "two.example", "m.lab", "m.lab/x", "z.lab"}
	pick := func() string { return names[random.IntN(len(names))] }
	var refs []metadata.Reference
	for _, name := range names {
		refs = append(refs, reference(name+"/app:1"), reference(name+"/app@D"))
	}
	compared := 0
	for range 2000 {
		var rules []mirror.Rule
		for range random.IntN(6) {
			r := mirror.Rule{Source: []string{pick(), pick(), pick(), "*.example"}[random.IntN(4)], NeverContactSource: random.IntN(8) == 0, Insecure: random.IntN(4) == 0}
			for range random.IntN(4) {
				r.Mirrors = append(r.Mirrors, mirror.Mirror{Location: pick(), Mode: mirror.Mode(random.IntN(3)), Insecure: random.IntN(4) == 0})
			}
			switch random.IntN(10) {
			case 0:
				r.Location = pick()
			case 1:
				r = mirror.Rule{Source: r.Source, Location: pick(), Forced: true}
			case 2:
				r = must(mirror.Parse([]byte(image(fmt.Sprintf("%sRegistries: [%q]", []string{"blocked", "insecure"}[random.IntN(2)], r.Source)))))[0]
			}
			rules = append(rules, r)
		}
		set, err := mirror.New(rules...)
		if err != nil {
			continue
		}
		for _, s := range []*mirror.Set{set, set.WithTags()} {
			g, own := NewWithT(t), s.Rules()
			again := must(mirror.New(own...))
			for _, r := range own {
				clear(r.Mirrors)
			}
			for _, ref := range refs {
				if !slices.Equal(again.Candidates(ref), s.Candidates(ref)) || again.Direct(ref) != s.Direct(ref) {
					t.Fatalf("%s under %+v:\ngot  %#v, and directly %#v\nwant %#v, and directly %#v", ref, rules, again.Candidates(ref), again.Direct(ref), s.Candidates(ref), s.Direct(ref))
				}
			}
			g.Expect(errorOf(mirror.New(s.Rules()...))).To(Succeed(), "the caller's changes are not the set's")
			compared++
		}
	}
	NewWithT(t).Expect(compared).To(BeNumerically(">", 2000))
	NewWithT(t).Expect((*mirror.Set)(nil).Rules()).To(BeEmpty())
}

func TestAnotherToolsRegistriesConfIsOnlyAWarning(t *testing.T) {
	var reader mirror.Reader
	rules, err := reader.Parse([]byte(`{kind: ConfigMap, data: {registries.conf: "registries:\n- name: Docker Hub\n  api_url: https://registry-1.docker.io\n"}}
---
{kind: ImageTagMirrorSet, spec: {imageTagMirrors: [{source: a.example, mirrors: [m.example]}]}}`))
	NewWithT(t).Expect(rules, err).To(HaveLen(1))
	NewWithT(t).Expect(reader.Warnings).To(ConsistOf(HaveField("Text", ContainSubstring("another program's"))))
}

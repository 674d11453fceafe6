package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// manifestOf returns the manifest of a tag at the source.
func (s *site) manifestOf(tag string) *metadata.Manifest {
	return must(s.Client(registryclient.WithTries(1)).GetManifest(s.t.Context(), source+":"+tag, nil))
}

// addRelease adds a single-architecture release at the source and the mirror, tagged with its version.
func (s *site) addRelease(r fake.Release) string {
	s.AddRelease(source+":"+r.Version, r)
	s.Copy(source, s.mirrored)
	return source + ":" + r.Version
}

func TestReleaseCheck(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	named := "Release " + string(s.index) + ", for linux/arm64, linux/mips64\n"
	g.Expect(succeeded(g, s.run("release", "check", tagged))).To(Equal(named + "4.18.3: 4 of 4 images present, 0 missing, 0 unknown\n"))
	digestOf := func(component string) string {
		_, d, _ := strings.Cut(strings.TrimSpace(s.run("digest", source+":4.18.3-"+component).Stdout), "@")
		return d
	}
	cli, hyperkube := digestOf("cli"), digestOf("hyperkube")

	s.Fail(s.host, fake.Status(400).When(func(r fake.Request) bool { return r.Name == hyperkube }))
	g.Expect(s.run("release", "check", tagged, "--platform", "arm64,mips64").Status).To(Equal(exitFailed))
	s.Delete(s.mirrored + "@" + cli)
	g.Expect(s.run("release", "check", tagged)).To(Equal(result{exitNegative, fmt.Sprintf(`missing: cli (%[1]s@%[3]s)
  image at %[2]s@%[3]s: 404 Not Found
unknown: hyperkube (%[1]s@%[4]s)
  image at %[2]s@%[4]s: 400 Bad Request
To mend the mirror, check again with --repair-list FILE.
Behind an air gap, push the drive again: check --from DRIVE says whether it is whole.
%[5]s4.18.3: 2 of 4 images present, 1 missing, 1 unknown
`, source, s.mirrored, cli, hyperkube, named), ""}))

	keys := keysOf(g, s.run("release", "check", tagged, "-o", "json").Stdout)
	g.Expect(keys).To(And(HaveKeyWithValue("status", MatchJSON(`"missing"`)), HaveKeyWithValue("version", MatchJSON(`"4.18.3"`)), HaveKey("release"),
		HaveKeyWithValue("digest", MatchJSON(`"`+s.index+`"`)), HaveKeyWithValue("platforms", MatchJSON(`["linux/arm64","linux/mips64"]`)), HaveKeyWithValue("warnings", MatchJSON("[]"))))
	var components []json.RawMessage
	g.Expect(json.Unmarshal(keys["components"], &components)).To(Succeed())
	g.Expect(components).To(HaveExactElements(MatchJSON(fmt.Sprintf(`{"name":"cli","image":"%s@%s","status":"missing",
		"problems":[{"location":"%s@%[2]s","part":"image","missing":true,"reason":"NotFound","error":"404 Not Found"}]}`, source, cli, s.mirrored)),
		ContainSubstring(`"present"`), ContainSubstring(`"InvalidContent"`)))

	uncovered := s.bare("release", "check", tagged, "--mirrors", s.rules)
	g.Expect(uncovered.Status).To(Equal(exitNegative))
	g.Expect(uncovered.Stdout).To(And(ContainSubstring("--mirror-tags"), Not(ContainSubstring("WithTags"))))
}

func TestTheCheckFitsOnOneScreen(t *testing.T) {
	names := make([]string, 190)
	for i := range names {
		names[i] = fmt.Sprintf("c%03d", i)
	}
	for name, test := range map[string]struct {
		damage func(*site)
		want   string
	}{
		"a base layer is lost": {
			func(s *site) { s.Delete(s.mirrored + "@" + string(s.manifestOf("4.19.0").Layers[0].Digest)) },
			`^missing: 191 images: the release, c000, c001, c002, c003 and 186 more\n  layer at \S+@sha256:\w+: 404 Not Found\nTo mend`,
		},
		"each image's own layer is lost": {
			func(s *site) {
				for _, name := range names {
					s.Delete(s.mirrored + "@" + string(s.manifestOf("4.19.0-" + name).Layers[1].Digest))
				}
			}, `^missing: 190 images: c000, .*\n  190 layers at \S+/mirror: 404 Not Found\nTo mend`,
		},
		"the login does not open the components": {
			func(s *site) {
				release := string(s.manifestOf("4.19.0").Descriptor.Digest)
				s.Fail(s.host, fake.Status(403).When(func(r fake.Request) bool {
					return r.Kind == fake.ManifestRequest && r.Name != "4.19.0" && r.Name != release
				}))
			}, `^unknown: 190 images: c000, .*\n  190 images at \S+/mirror: 403 Forbidden \(the login for that host was refused.*\nRelease`,
		},
		"images fail in many ways": {
			func(s *site) {
				for i, name := range names[:20] {
					config := string(s.manifestOf("4.19.0-" + name).Config.Digest)
					s.Fail(s.host, fake.Status(450+i).When(func(r fake.Request) bool { return r.Name == config }))
				}
			}, `\nand 12 more images in other ways: -o json`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), newSite(t)
			imageRef := s.addRelease(fake.Release{Version: "4.19.0", Components: names})
			test.damage(s)
			text := s.run("release", "check", imageRef).Stdout
			g.Expect(text).To(MatchRegexp(test.want))
			g.Expect(strings.Count(text, "\n")).To(BeNumerically("<", 24))
		})
	}
}

func TestTheRepairList(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	policy := fmt.Sprintf("{kind: ClusterImagePolicy, spec: {scopes: [%s], policy: {rootOfTrust: {policyType: PublicKey, publicKey: {keyData: %s}}}}}",
		source, base64.StdEncoding.EncodeToString(fake.NewSigner("vendor").PEMKey()))
	imageRef := s.addRelease(fake.Release{Version: "4.19.0", Components: []string{"absent", "corrupt", "whole"}, Files: map[string]string{"release-manifests/p.yaml": policy}})
	list := filepath.Join(t.TempDir(), "it's missing.txt")
	listed := func() []string { return strings.Fields(string(must(os.ReadFile(list)))) }
	lineFor := func(m *metadata.Manifest) string {
		return fmt.Sprintf("%s=%s:repair-%s", m.Ref, s.mirrored, m.Descriptor.Digest.Encoded())
	}

	g.Expect(os.WriteFile(list, []byte("old"), 0o600)).To(Succeed())
	g.Expect(succeeded(g, s.run("release", "check", imageRef, "--repair-list", list))).To(And(HavePrefix("warning: the mirror lacks the sigstore"), Not(ContainSubstring("oc image"))))
	g.Expect(listed()).To(BeEmpty())

	g.Expect(s.run("release", "check", imageRef, "--require-signatures", "--repair-list", list).Status).To(Equal(exitNegative))
	g.Expect(listed()).To(And(HaveLen(4), HaveEach(MatchRegexp(`^%s:sha256-\w{64}\.sig=%s:sha256-\w{64}\.sig$`, source, s.mirrored))))

	absent, corrupt := s.manifestOf("4.19.0-absent"), s.manifestOf("4.19.0-corrupt")
	s.Delete(s.mirrored + "@" + string(absent.Descriptor.Digest))
	s.Fail(s.host, fake.CorruptBody().When(func(r fake.Request) bool { return r.Name == string(corrupt.Layers[1].Digest) }))
	got := s.run("release", "check", imageRef, "--deep", "--repair-list", list)
	g.Expect(listed()).To(ConsistOf(lineFor(absent), lineFor(corrupt)))
	g.Expect(got.Stdout).To(And(
		ContainSubstring("first remove it from the registry's storage:\n  %s@%s\n", s.mirrored, corrupt.Layers[1].Digest),
		ContainSubstring(`  oc image mirror -f '%s/it'\''s missing.txt' --keep-manifest-list --force -a %s `, filepath.Dir(list), s.secret)))
	g.Expect(s.run("release", "check", imageRef, "--deep", "--repair-list", list, "-o", "json")).To(And(
		HaveField("Stdout", ContainSubstring(`"corrupt": true`)), HaveField("Stderr", ContainSubstring("oc image mirror"))))

	got = s.run("check", source+":absent", "other.invalid/app:v1", s.mirrored+":gone", "--repair-list", list)
	g.Expect(listed()).To(ConsistOf(source + ":absent=" + s.mirrored + ":absent"))
	g.Expect(got.Stdout).To(And(ContainSubstring("no rule leads to a mirror: other.invalid/app:v1"), MatchRegexp("only the mirror's name is known.*:gone")))

	s.run("release", "check", imageRef, "--repair-list", list, "--timeout", "1ns")
	g.Expect(listed()).To(HaveLen(1), "a check that is cut short leaves the list alone")
	twoSources := s.file(fmt.Sprintf("imageDigestSources: [{source: other.invalid/ocp, mirrors: [%q], sourcePolicy: NeverContactSource}]", s.mirrored))
	s.run("check", absent.Ref.String(), "other.invalid/ocp@"+string(absent.Descriptor.Digest), "--mirrors", twoSources, "--repair-list", list)
	g.Expect(listed()).To(HaveLen(1), "each destination once")

	for _, unusable := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent", "list.txt")} {
		g.Expect(s.run("release", "check", imageRef, "--repair-list", unusable)).To(And(
			HaveField("Status", exitUsage), HaveField("Stderr", ContainSubstring("--repair-list")), HaveField("Stdout", BeEmpty())),
			"refused before the check begins")
	}
	g.Expect(s.run("release", "check", tagged, "--require-signatures")).To(And(HaveField("Status", exitFailed), HaveField("Stderr", ContainSubstring("no ClusterImagePolicy"))))
}

func TestCheckingAnyImages(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	pinned := source + "@" + string(s.index)
	mapping := s.file("docker://" + pinned + "=docker://elsewhere.invalid/x:1\n")
	g.Expect(succeeded(g, s.run("check", "docker://"+pinned, "--images", mapping))).To(Equal("For every listed platform: 1 of 1 images present, 0 missing, 0 unknown\n"))
	g.Expect(succeeded(g, s.run("check", tagged))).To(HavePrefix("warning: nodes do not look for tags in digest-only mirrors"))

	got := s.run("check", "--images", mapping, source+":absent", "--platform", "arm64", "-o", "json")
	g.Expect(got.Status).To(Equal(exitNegative))
	g.Expect(keysOf(g, got.Stdout)).To(And(HaveLen(4), HaveKeyWithValue("status", MatchJSON(`"missing"`)), HaveKeyWithValue("images", ContainSubstring(pinned))))
	g.Expect(succeeded(g, s.run("check", pinned, "--images", s.file("oci:///catalog=docker://m.invalid/c:1\n"+pinned)))).To(MatchRegexp("^warning: .*not checked: line 1"))
	for _, input := range []string{mapping, s.rules, s.secret, s.ca} {
		g.Expect(s.run("check", "--images", mapping, "--repair-list", input).Stderr).To(ContainSubstring("would overwrite"))
	}
}

func TestTheConcurrencyFlag(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	for _, n := range []string{"1", "512"} {
		g.Expect(s.run("release", "check", tagged, "--concurrency", n)).To(HaveField("Status", 0))
	}
	for _, n := range []string{"0", "-1", "513", "many", ""} {
		g.Expect(s.run("check", tagged, "--concurrency="+n)).To(And(HaveField("Status", 2), HaveField("Stderr", ContainSubstring("want a number from 1 to 512"))))
	}
}

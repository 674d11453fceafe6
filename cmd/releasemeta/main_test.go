package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/release"
)

// The rules forbid this source, so it is never dialled.
const (
	source = "source.invalid/ocp"
	tagged = source + ":v1"

	releaseRepository = release.Repository
)

type result struct {
	Status         int
	Stdout, Stderr string
}

// site is a private mirror on loopback, and the files that an administrator has for it.
type site struct {
	*fake.Registry
	t                 *testing.T
	host, mirrored    string
	index             digest.Digest
	rules, ca, secret string
}

func newSite(t *testing.T) *site {
	t.Setenv("REGISTRY_AUTH_FILE", filepath.Join(t.TempDir(), "none"))
	s := &site{Registry: fake.NewRegistry(), t: t}
	server, err := s.Listen("127.0.0.1:0")
	NewWithT(t).Expect(err).To(Succeed())
	t.Cleanup(func() { server.Close() })
	s.host, s.mirrored = server.Host, server.Host+"/mirror"
	s.index = s.AddRelease(tagged, fake.Release{
		Version: "4.18.3", Platforms: []string{"linux/arm64", "linux/mips64"}, UpgradesFrom: []string{"4.17.9"},
		Annotations: map[string]map[string]string{"hyperkube": {payload.VersionsAnnotation: "kubernetes=1.31.0"}},
	})
	s.Copy(source, s.mirrored)
	s.ca, s.secret = s.file(string(server.CABundle)), s.file(string(s.RequireLogin(s.host)))
	s.rules = s.file(fmt.Sprintf("imageDigestSources: [{source: %s, mirrors: [%q], sourcePolicy: NeverContactSource}]", source, s.mirrored))
	return s
}

func (s *site) file(content string) string {
	path := filepath.Join(s.t.TempDir(), "file")
	NewWithT(s.t).Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

func (s *site) bare(args ...string) result {
	var stdout, stderr strings.Builder
	status := run(s.t.Context(), args, &stdout, &stderr)
	return result{status, stdout.String(), stderr.String()}
}

func (s *site) run(args ...string) result {
	return s.bare(append(args, "--mirrors", s.rules, "--mirror-tags", "--ca-file", s.ca, "-a", s.secret)...)
}

func succeeded(g Gomega, r result) string {
	g.Expect(r.Stderr).To(BeEmpty())
	g.Expect(r.Status).To(BeZero())
	return r.Stdout
}

func keysOf(g Gomega, text string) map[string]json.RawMessage {
	var keys map[string]json.RawMessage
	g.Expect(json.Unmarshal([]byte(text), &keys)).To(Succeed())
	return keys
}

func TestDigest(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	pinned := source + "@" + string(s.index)
	g.Expect(succeeded(g, s.run("digest", tagged))).To(Equal(pinned + "\n"))
	g.Expect(succeeded(g, s.run("digest", tagged, "--platform", "aarch64"))).To(And(HavePrefix(source+"@"), Not(ContainSubstring(pinned))))
	g.Expect(succeeded(g, s.run("digest", tagged, "-o", "json"))).To(MatchJSON(fmt.Sprintf(
		`{"ref":%q,"digest":%q,"location":"%s@%[2]s","mediaType":"application/vnd.docker.distribution.manifest.list.v2+json"}`, pinned, s.index, s.mirrored)))
	g.Expect(s.run("digest", tagged, "-v")).To(And(HaveField("Stdout", pinned+"\n"), HaveField("Stderr", ContainSubstring("msg=served"))))

	pullSecret, err := os.ReadFile(s.secret)
	g.Expect(err).To(Succeed())
	manifest := s.file("kind: Secret\ndata: {.dockerconfigjson: " + base64.StdEncoding.EncodeToString(pullSecret) + "}")
	g.Expect(succeeded(g, s.bare("digest", tagged, "--registry-overrides", source+"="+s.mirrored, "--insecure-host", s.host, "-a", manifest))).To(Equal(pinned + "\n"))

	t.Setenv("REGISTRY_AUTH_FILE", s.secret)
	g.Expect(s.bare("digest", s.mirrored+":v1", "--ca-file", s.ca).Status).To(BeZero(), "the user's own login")
	g.Expect(s.bare("digest", s.mirrored+":v1", "--ca-file", s.ca, "-a", s.file("{}")).Status).To(Equal(exitFailed), "which -a turns off")
}

func TestInspect(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	g.Expect(succeeded(g, s.run("inspect", tagged, "--platform", "arm64"))).To(MatchRegexp(
		`(?s)Digest: +%s\nLocation: +%s@.*Platforms: +linux/arm64, linux/mips64\n.*Image for linux/arm64:.*io.openshift.release=4.18.3\n$`, s.index, s.mirrored))
	g.Expect(keysOf(g, succeeded(g, s.run("inspect", tagged, "--platform", "arm64", "-o", "json")))).To(And(
		HaveLen(8), HaveKeyWithValue("platforms", MatchJSON(`["linux/arm64","linux/mips64"]`)), HaveKeyWithValue("platform", MatchJSON(`"linux/arm64"`)),
		HaveKeyWithValue("manifest", ContainSubstring(`"location"`)), HaveKeyWithValue("config", ContainSubstring("4.18.3"))))

	s.AddIndex(s.mirrored+":foreign", fake.Image{Platform: "mips"}, fake.Image{Platform: "mips64"})
	g.Expect(s.run("inspect", source+":foreign")).To(And(HaveField("Stdout", ContainSubstring("linux/mips,")), HaveField("Stderr", ContainSubstring("--platform"))))

	const hostile = "a\x1b[2J\nb\u009b\u202e\U000e0001"
	s.AddImage(s.mirrored+":hostile", fake.Image{Labels: map[string]string{"label": hostile}})
	g.Expect(succeeded(g, s.run("inspect", source+":hostile"))).To(HaveSuffix(`label=a\x1b[2J\nb\u009b\u202e\U000e0001` + "\n"))
	inJSON := succeeded(g, s.run("inspect", source+":hostile", "-o", "json"))
	g.Expect(inJSON).To(MatchRegexp(`^[ -~\n]+$`))
	var parsed struct {
		Config struct {
			Config struct{ Labels map[string]string }
		}
	}
	g.Expect(json.Unmarshal([]byte(inJSON), &parsed)).To(Succeed())
	g.Expect(parsed.Config.Config.Labels["label"]).To(Equal(hostile))
}

func TestMirrors(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	g.Expect(succeeded(g, s.run("mirrors", tagged))).To(Equal(s.mirrored + ":v1\n"))
	g.Expect(succeeded(g, s.bare("mirrors", "tool"))).To(Equal("docker.io/library/tool:latest\n"))
	g.Expect(succeeded(g, s.run("mirrors", tagged, "-o", "json"))).To(MatchJSON(fmt.Sprintf(
		`{"rule":%q,"candidates":[{"ref":"%s:v1","mirror":true,"insecure":false}],"omitted":[{"rule":%[1]q,"location":%[1]q,"reason":"Forbidden"}]}`, source, s.mirrored)))
	g.Expect(s.bare("mirrors", "-v", tagged, "--mirrors", s.rules).Stderr).To(HavePrefix(fmt.Sprintf(
		"Matching rule: %s\nLeft out %[1]s: it is blocked (NeverContactSource)\nLeft out %s: it serves digests only", source, s.mirrored)))
	g.Expect(s.Requests()).To(BeEmpty())
}

func TestExtract(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	g.Expect(succeeded(g, s.run("extract", tagged, "/etc/os-release", "--platform", "arm64"))).To(Equal("ID=fake\n"))
}

func TestReleaseInfo(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	info := func(args ...string) string {
		return succeeded(g, s.run(append([]string{"release", "info", tagged, "--platform", "arm64"}, args...)...))
	}
	g.Expect(info()).To(MatchRegexp(`(?s)^Version: +4.18.3\nPull from: +%s@%s\n.*Upgrades from: +4.17.9\n.*kubernetes +1.31.0\n.*\n  cli +sha256:`, source, s.index))
	image := strings.TrimSuffix(info("--image-for", "cli"), "\n")
	g.Expect(image).To(HavePrefix(source + "@sha256:"))
	g.Expect(info("--pullspecs")).To(MatchRegexp(`\n  cli +%s\n`, image))
	g.Expect(keysOf(g, info("-o", "json"))).To(And(
		HaveLen(7), HaveKeyWithValue("image", MatchJSON(`"`+tagged+`"`)), HaveKeyWithValue("listDigest", MatchJSON(`"`+s.index+`"`)), HaveKey("digest"),
		HaveKeyWithValue("displayVersions", MatchJSON(`{"kubernetes":{"Version":"1.31.0","DisplayName":""}}`)), HaveKeyWithValue("warnings", MatchJSON("null")),
		HaveKeyWithValue("metadata", ContainSubstring("4.17.9")), HaveKeyWithValue("references", ContainSubstring(image))))
}

func TestFailures(t *testing.T) {
	s := newSite(t)
	s.Fail(s.host+"/hangs", fake.Hang())
	trusted := []string{"--ca-file", s.ca, "-a", s.secret}
	direct := s.mirrored + ":v1"
	for _, test := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"digest", tagged, "--mirrors", s.rules}, exitFailed, "or pass --mirror-tags"},
		{[]string{"mirrors", tagged, "--mirrors", s.rules}, exitFailed, "leaves no place to look"},
		{[]string{"digest", direct}, exitFailed, "--ca-file"},
		{[]string{"digest", direct, "--ca-file", s.ca}, exitFailed, "--registry-config"},
		{slices.Concat([]string{"digest", s.mirrored + ":absent"}, trusted), exitFailed, "404 Not Found"},
		{slices.Concat([]string{"digest", direct, "--platform", "s390x"}, trusted), exitFailed, "have linux/arm64, linux/mips64"},
		{slices.Concat([]string{"digest", s.host + "/hangs:v1", "--timeout", "50ms"}, trusted), exitFailed, "--timeout"},
		{slices.Concat([]string{"extract", direct, "absent", "--platform", "arm64"}, trusted), exitFailed, "open absent: file does not exist"},
		{slices.Concat([]string{"release", "info", direct, "--platform", "arm64", "--image-for", "x"}, trusted), exitFailed, `no component "x"`},
		{slices.Concat([]string{"release", "check", s.mirrored + ":4.18.3-cli"}, trusted), exitFailed, "not an OpenShift release"},

		{nil, exitUsage, "needs a command"},
		{[]string{"release"}, exitUsage, "needs a command"},
		{[]string{"release", "chekc"}, exitUsage, `did you mean "check"`},
		{[]string{"digest"}, exitUsage, "digest takes REF"},
		{[]string{"extract", direct}, exitUsage, "extract takes REF and PATH"},
		{[]string{"digest", direct, "--unknown"}, exitUsage, "unknown flag"},
		{[]string{"digest", "2001:db8::5/app"}, exitUsage, "needs brackets"},
		{[]string{"digest", direct, "-o", "yaml"}, exitUsage, "--output"},
		{[]string{"digest", direct, "--timeout", "-1s"}, exitUsage, "--timeout"},
		{[]string{"digest", direct, "--platform", "multi"}, exitUsage, "--platform"},
		{[]string{"digest", direct, "--platform", "arm64,amd64"}, exitUsage, "takes only one"},
		{[]string{"digest", direct, "--mirrors", s.secret}, exitUsage, "--mirrors: invalid mirror rules: " + s.secret},
		{[]string{"digest", direct, "--mirrors", "absent"}, exitUsage, "--mirrors: stat absent"},
		{[]string{"digest", direct, "--registry-overrides", "a"}, exitUsage, "--registry-overrides"},
		{[]string{"digest", direct, "-a", s.ca}, exitUsage, "--registry-config: " + s.ca},
		{[]string{"digest", direct, "-a", s.file(`{"` + s.host + `":{"auth":"!"}}`)}, exitUsage, "is not base64"},
		{[]string{"digest", direct, "--ca-file", s.secret}, exitUsage, "--ca-file"},
		{[]string{"digest", direct, "--certs-dir", "absent"}, exitUsage, "--certs-dir"},
		{[]string{"digest", direct, "--insecure-host", "http://x"}, exitUsage, "--insecure-host"},
		{[]string{"extract", direct, "f", "-o", "json"}, exitUsage, "--output"},
		{[]string{"release", "info", direct, "--image-for", "cli", "-o", "json"}, exitUsage, "--image-for"},
		{[]string{"release", "check", "4.18"}, exitUsage, "not a release's whole version"},
		{[]string{"release", "check", "4.18.3", "--platform", "mips64"}, exitUsage, "no releases for linux/mips64"},
		{[]string{"check", "4.18.3"}, exitUsage, "use releasemeta release check"},
		{[]string{"check", direct, "--repair-list", "-"}, exitUsage, "want a file"},
		{[]string{"extract", direct, "a", "b"}, exitUsage, "need --to"},
		{[]string{"release", "extract", direct}, exitUsage, "needs --to"},
		{[]string{"release", "extract", direct, "--to", "x", "--command-os", "mac"}, exitUsage, "needs --command"},
		{[]string{"release", "list", "a", "b"}, exitUsage, "list takes [REPOSITORY]"},
		{[]string{"tags", direct}, exitUsage, "no tag or digest"},
		{[]string{"check"}, exitUsage, "--images FILE"},
		{[]string{"check", direct, "NOT VALID"}, exitUsage, "invalid image reference"},
		{[]string{"check", "--images", s.secret}, exitUsage, "--images: " + s.secret + ": line 1"},
		{[]string{"verify", direct, "--key", s.secret}, exitUsage, "--key"},
		{[]string{"verify", direct, "--signatures", "absent"}, exitUsage, "--signatures"},
		{[]string{"release", "check", direct, "--registry-overrides", ""}, exitUsage, "with no rules"},
		{[]string{"release", "check", direct, "-a", s.file(`{"` + s.host + `":{"auth":"!"}}`)}, exitUsage, "is not base64"},
		{[]string{"release", "check", direct, "--mirrors", t.TempDir()}, exitUsage, "with no rules"},
	} {
		g, got := NewWithT(t), s.bare(append([]string{}, test.args...)...)
		g.Expect(got.Stderr).To(And(ContainSubstring(test.want), Not(MatchRegexp(`With[A-Z]|password`))), "%v", test.args)
		g.Expect(got.Status).To(Equal(test.status), "%v", test.args)
		g.Expect(got.Stdout).To(BeEmpty(), "%v", test.args)
	}
}

func TestHelp(t *testing.T) {
	g, s := NewWithT(t), &site{t: t}
	for _, command := range []string{"", "digest", "inspect", "mirrors", "extract", "tags", "check", "verify", "release extract", "release diff", "release list", "release boot-images", "release info", "release check"} {
		help := succeeded(g, s.bare(append(strings.Fields(command), "--help")...))
		g.Expect(help).To(ContainSubstring("Examples:\n  releasemeta " + command))
		g.Expect(strings.Split(help, "\n")).NotTo(ContainElement(MatchRegexp(`.{101}`)), "it fits in 100 columns")
	}
	g.Expect(succeeded(g, s.bare("--help"))).To(MatchRegexp(`Examples:\n  releasemeta preflight (?s:.*)\nProve an upgrade, a mirror or a drive:\n  preflight .*\n  release +Check`))
	g.Expect(succeeded(g, s.bare("--version"))).To(And(HavePrefix("releasemeta version "), Equal(succeeded(g, s.bare("version")))))
	g.Expect(keysOf(g, succeeded(g, s.bare("version", "-o", "json")))).To(HaveKey("version"))
	g.Expect(succeeded(g, s.bare("completion", "bash"))).To(ContainSubstring("__complete"))
	g.Expect(s.bare("__complete", "digest", "-o", "").Stdout).To(HavePrefix("text\njson\n"))
}

package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/release"
)

// objects returns a cluster that has the site's rules, CA and login, with some more objects.
func (s *site) objects(more ...string) string {
	return s.file(strings.Join(append([]string{
		fmt.Sprintf("{kind: ImageDigestMirrorSet, spec: {imageDigestMirrors: [{source: %s, mirrors: [%q], mirrorSourcePolicy: NeverContactSource}]}}", source, s.mirrored),
		fmt.Sprintf("{kind: ConfigMap, metadata: {name: user-ca-bundle}, data: {ca-bundle.crt: %q}}", must(os.ReadFile(s.ca))),
		secretObject(string(must(os.ReadFile(s.secret)))),
		"{kind: Node, status: {nodeInfo: {architecture: arm64}}}",
	}, more...), "\n---\n"))
}

func secretObject(pullSecret string) string {
	return fmt.Sprintf("{kind: Secret, metadata: {name: pull-secret}, stringData: {.dockerconfigjson: %q}}", pullSecret)
}

func TestTheCheckJudgesAsTheClustersNodesWould(t *testing.T) {
	s, signer := newSite(t), fake.NewSigner("vendor")
	image := func(sources string) string {
		return "{kind: Image, metadata: {name: cluster}, spec: {registrySources: {" + sources + "}}}"
	}
	policy := func(root string) string {
		return "{kind: ClusterImagePolicy, spec: {scopes: [source.invalid], policy: {rootOfTrust: {" + root + "}}}}"
	}
	running := fmt.Sprintf("{kind: ClusterVersion, status: {desired: {version: 4.17.9, image: '%s@%s'}}}", source, s.index)
	var login struct {
		Auths map[string]struct{ Auth string }
	}
	must(0, json.Unmarshal(must(os.ReadFile(s.secret)), &login))
	auth := login.Auths[s.host].Auth
	user, password, _ := strings.Cut(string(must(base64.StdEncoding.DecodeString(auth))), ":")
	logins := func(format string, args ...any) string {
		return secretObject(`{"auths":{` + strings.ReplaceAll(fmt.Sprintf(format, args...), "HOST", s.host) + "}}")
	}
	for name, test := range map[string]struct {
		objects []string
		status  int
		want    string
	}{
		"all is well":                          {nil, 0, "for linux/arm64\n4.18.3: 4 of 4"},
		"the source is blocked":                {[]string{image("blockedRegistries: [source.invalid]")}, exitNegative, "source.invalid in blockedRegistries"},
		"the running release's own is blocked": {[]string{image("blockedRegistries: [source.invalid]"), running}, 0, "4 of 4"},
		"only the mirror is allowed":           {[]string{image(fmt.Sprintf("allowedRegistries: [%q]", s.host))}, exitNegative, "add source.invalid"},
		"the source is allowed":                {[]string{image("allowedRegistries: [source.invalid]")}, 0, "4 of 4"},
		"a policy covers an unsigned mirror": {
			[]string{policy("policyType: PublicKey, publicKey: {keyData: " + base64.StdEncoding.EncodeToString(signer.PEMKey()) + "}")}, exitNegative, "signature",
		},
		"a keyless policy covers it":     {[]string{policy("policyType: FulcioCAWithRekor")}, exitNegative, "signature"},
		"the login has no auth":          {[]string{logins(`"HOST":{"username":%q,"password":%q}`, user, password)}, exitNegative, `a node would be refused: the pull secret's entry for`},
		"the login's key has a slash":    {[]string{logins(`"HOST/":{"auth":%q}`, auth)}, exitNegative, "a node would be refused: no key"},
		"a stale login hides a good one": {[]string{logins(`"HOST":{"auth":%q},"HOST/mirror":{"auth":"YTpi"}`, auth)}, exitNegative, "a node would be refused: a node tries only"},
		"a good login hides a stale one": {[]string{logins(`"HOST/mirror":{"auth":%q},"HOST":{"auth":"YTpi"}`, auth)}, 0, "4 of 4"},
	} {
		t.Run(name, func(t *testing.T) {
			g, objects := NewWithT(t), s.objects(test.objects...)
			got := s.bare("release", "check", source+"@"+string(s.index), "--cluster", objects)
			g.Expect(got).To(And(HaveField("Status", test.status), HaveField("Stdout", ContainSubstring(test.want)), HaveField("Stderr", "")))
			if !strings.Contains(name, "policy") {
				g.Expect(got.Stdout).NotTo(ContainSubstring("mend the mirror"))
			}
			g.Expect(succeeded(g, s.bare("release", "info", source+"@"+string(s.index), "--cluster", objects))).To(ContainSubstring("linux/arm64"), "a look-up still works")
		})
	}
	blocking := s.run("release", "check", tagged, "--mirrors", s.file(image("blockedRegistries: [source.invalid]")))
	NewWithT(t).Expect(blocking.Status).To(Equal(exitNegative), "in --mirrors too")
}

func TestACheckSaysWhatItBorrowedFromThisMachine(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	if runtime.GOOS != "linux" {
		t.Skip("only there does SSL_CERT_FILE give the system's roots")
	}
	program := filepath.Join(t.TempDir(), "releasemeta") // A process reads the system's roots only once.
	must(0, os.Symlink(must(os.Executable()), program))
	check := func(args ...string) string {
		command := exec.CommandContext(t.Context(), program, append([]string{"release", "check", source + "@" + string(s.index)}, args...)...) //nolint:gosec // The test's own arguments.
		command.Env = []string{"SSL_CERT_FILE=" + s.ca, "REGISTRY_AUTH_FILE=" + s.secret, "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + t.TempDir()}
		return string(must(command.Output()))
	}
	const roots, login = "only this machine's own roots vouch", "this machine's own login was used"
	wrongCA := s.file(string(must(testnet.SelfSigned("other")).CertPEM))
	g.Expect(check("--mirrors", s.rules)).NotTo(ContainSubstring("warning"))
	g.Expect(check("--mirrors", s.rules, "--ca-file", s.ca)).NotTo(ContainSubstring("warning"))
	g.Expect(check("--mirrors", s.rules, "--ca-file", wrongCA)).To(ContainSubstring(roots))
	g.Expect(check("--cluster", s.objects())).NotTo(ContainSubstring("warning"))
	g.Expect(check("--cluster", s.rules)).To(And(ContainSubstring(roots), ContainSubstring(login)))
}

func TestBootImagesNameTheKubeVirtDisk(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	disk := "quay.io/disk@" + string(s.index)
	s.AddRelease(s.mirrored+":disk", fake.Release{Version: "4.18.3", BootImages: map[string]release.BootImages{"x86_64": {KubeVirt: release.KubeVirtImage{DigestRef: disk}}}})
	g.Expect(succeeded(g, s.run("release", "boot-images", source+":disk"))).To(MatchRegexp("KubeVirt disk: +" + disk))
}

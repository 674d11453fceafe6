//go:build interop

package interop_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

const (
	clustersMirror = "mirror.site.invalid"
	runningRelease = "a.one.invalid/ocp/release"
)

var (
	clustersRepositories = []string{runningRelease, "a.one.invalid/ocp/art", "b.one.invalid/team/app", "two.invalid/team/db", "two.invalid/tool"}
	clustersSources      = slices.Concat(clustersRepositories, []string{"a.one.invalid", "a.one.invalid/ocp", "b.one.invalid", "two.invalid", "two.invalid/team"})
	clustersScopes       = slices.Concat(clustersSources, []string{"*.one.invalid", clustersMirror, clustersMirror + "/two.invalid"})
)

// randomCluster is what a cluster's objects say. Each source's mirror is its own name below the mirror's host.
type randomCluster struct {
	// sources has the kind of each one's mirror set.
	sources                  map[string]string
	allowed, blocked, signed []string
	key, pullSecret          []byte
}

func drawCluster(random *rand.Rand, key []byte, auth string) *randomCluster {
	some := func(all []string, oneIn int) []string {
		return slices.DeleteFunc(slices.Clone(all), func(string) bool { return random.IntN(oneIn) != 0 })
	}
	c := &randomCluster{sources: map[string]string{}, signed: some(clustersScopes, 8), key: key}
	for _, source := range some(clustersSources, 2) {
		c.sources[source] = []string{"Digest", "Digest", "Digest", "Tag"}[random.IntN(4)]
	}
	switch random.IntN(3) {
	case 0:
		c.allowed = some(clustersScopes, 3)
	case 1:
		c.blocked = some(clustersScopes, 5)
	}
	user, password, _ := strings.Cut(string(must(base64.StdEncoding.DecodeString(auth))), ":")
	good, stale := fmt.Sprintf(`{"auth":%q}`, auth), `{"auth":"b2xkOm9sZA=="}`
	entries := []string{
		`"HOST":` + good + `,"HOST/two.invalid":` + stale, `"HOST":` + stale + `,"HOST/two.invalid":` + good,
		`"HOST/":` + good, `"https://HOST/v1/":` + good, `"*.site.invalid":` + good, fmt.Sprintf(`"HOST":{"username":%q,"password":%q}`, user, password),
	}
	entries = append(entries, slices.Repeat([]string{`"HOST":` + good}, 12)...)
	c.pullSecret = []byte(`{"auths":{` + strings.ReplaceAll(entries[random.IntN(len(entries))], "HOST", clustersMirror) + `}}`)
	return c
}

func (c *randomCluster) objects() string {
	list := func(scopes []string) []byte { return must(json.Marshal(scopes)) }
	documents := []string{
		fmt.Sprintf("{kind: ClusterVersion, status: {desired: {version: 4.18.3, image: '%s@%s'}}}", runningRelease, digest.FromString("")),
		fmt.Sprintf("{kind: Image, metadata: {name: cluster}, spec: {registrySources: {allowedRegistries: %s, blockedRegistries: %s}}}", list(c.allowed), list(c.blocked)),
		fmt.Sprintf("{kind: Secret, metadata: {namespace: openshift-config, name: pull-secret}, data: {.dockerconfigjson: %s}}", base64.StdEncoding.EncodeToString(c.pullSecret)),
	}
	for source, kind := range c.sources {
		documents = append(documents, fmt.Sprintf("{kind: Image%[1]sMirrorSet, spec: {image%[1]sMirrors: [{source: %[2]s, mirrors: [%[3]s/%[2]s]}]}}", kind, source, clustersMirror))
	}
	if len(c.signed) > 0 {
		documents = append(documents, fmt.Sprintf("{kind: ClusterImagePolicy, spec: {scopes: %s, policy: {rootOfTrust: {policyType: PublicKey, publicKey: {keyData: %s}}}}}",
			list(c.signed), base64.StdEncoding.EncodeToString(c.key)))
	}
	return strings.Join(documents, "\n---\n")
}

func covers(scope, name string) bool {
	host, _, _ := strings.Cut(name, "/")
	return strings.HasPrefix(name+"/", scope+"/") || scope[0] == '*' && strings.HasSuffix(host, scope[1:])
}

func (c *randomCluster) isBlocked(name string) bool {
	return slices.ContainsFunc(c.blocked, func(scope string) bool { return covers(scope, name) })
}

// entries returns the kind of mirror that each entry of registries.conf has, or "". A blocked scope with no mirror of
// its own takes that of the broadest source around it.
func (c *randomCluster) entries() map[string]string {
	entries := maps.Clone(c.sources)
	for _, scope := range c.blocked {
		for _, source := range append(slices.Sorted(maps.Keys(c.sources)), "") {
			if entries[scope] == "" && (source == "" || covers(source, scope)) {
				entries[scope] = c.sources[source]
			}
		}
	}
	return entries
}

// registriesConf and policyJSON are what the machine-config-operator writes.
func (c *randomCluster) registriesConf() (text []byte) {
	for name, kind := range c.entries() {
		text = fmt.Appendf(text, "[[registry]]\n%s = %q\nblocked = %t\n", map[bool]string{true: "prefix", false: "location"}[name[0] == '*'], name, c.isBlocked(name))
		if kind != "" {
			text = fmt.Appendf(text, "[[registry.mirror]]\nlocation = '%s/%s'\npull-from-mirror = '%s-only'\n", clustersMirror, name, strings.ToLower(kind))
		}
	}
	return text
}

func (c *randomCluster) policyJSON() []byte {
	type requirement struct {
		Type    string `json:"type"`
		KeyData []byte `json:"keyData,omitempty"`
	}
	accept, reject := requirement{Type: "insecureAcceptAnything"}, requirement{Type: "reject"}
	byDefault, scopes := accept, map[string][]requirement{}
	for _, scope := range c.allowed {
		byDefault, scopes[scope] = reject, []requirement{accept}
	}
	for _, scope := range c.blocked {
		scopes[scope] = []requirement{reject}
	}
	entries, longest := c.entries(), ""
	for name := range entries {
		if covers(name, runningRelease) && len(name) > len(longest) {
			longest = name
		}
	}
	if c.isBlocked(runningRelease) && entries[longest] == "Digest" && !c.isBlocked(clustersMirror+"/"+runningRelease) {
		scopes[runningRelease] = []requirement{accept}
	}
	for _, scope := range c.signed {
		scopes[scope] = append(scopes[scope], requirement{"sigstoreSigned", c.key})
	}
	return fmt.Appendf(nil, `{"default":[%s],"transports":{"docker":%s}}`, must(json.Marshal(byDefault)), must(json.Marshal(scopes)))
}

func TestTheCheckAgreesWithSkopeoOnRandomClusters(t *testing.T) {
	t.Parallel()
	g, registry, vendor := NewWithT(t), fake.NewRegistry(), fake.NewSigner("vendor")
	var names []string
	for i, repository := range clustersRepositories {
		for j, signer := range []*fake.Signer{vendor, fake.NewSigner("other"), nil} {
			name := fmt.Sprint(repository, ":v", j)
			pinned := repository + "@" + string(registry.AddImage(clustersMirror+"/"+name, fake.Image{Files: map[string]string{"name": name}}))
			if signer != nil {
				registry.AddSignatures(clustersMirror+"/"+name, signer, name)
			}
			names = append(names, []string{pinned, pinned, name}[(i+j)%3])
		}
	}
	hosts := []string{clustersMirror, "a.one.invalid", "b.one.invalid", "two.invalid"}
	for _, host := range hosts {
		registry.AddHost(host)
	}
	var login struct {
		Auths map[string]struct{ Auth string }
	}
	must(0, json.Unmarshal(registry.RequireLogin(clustersMirror), &login))
	server := must(registry.Listen("127.0.0.1:0", hosts...))
	defer server.Close()
	proxy := httptest.NewServer(testnet.Tunnel(server.Host))
	defer proxy.Close()

	outcomes := map[string]int{}
	for seed := range uint64(40) {
		drawn, home := drawCluster(rand.New(rand.NewPCG(seed, 0)), vendor.PEMKey(), login.Auths[clustersMirror].Auth), t.TempDir()
		writeFile(t, home, ".config/containers/registries.conf", drawn.registriesConf())
		writeFile(t, home, ".config/containers/registries.d/all.yaml", []byte("default-docker: {use-sigstore-attachments: true}"))
		writeFile(t, home, "policy.json", drawn.policyJSON())
		writeFile(t, home, "secret.json", drawn.pullSecret)
		node := &workstation{home: home, env: []string{"HOME=" + home, "HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + writeFile(t, home, "ca.pem", server.CABundle)}}

		c := must(cluster.Read(strings.NewReader(drawn.objects())))
		g.Expect(c.Warnings).To(BeEmpty())
		report := must(release.CheckImages(t.Context(), registry.Client(c.ClientOptions()...), c.Rules, names, c.PullSecret, c.CheckOptions()))
		for _, image := range report.Components {
			output, status := node.run(t, program(t, "skopeo"), "--policy=policy.json", "copy", "--authfile=secret.json", "docker://"+image.Image, "dir:"+filepath.Join(home, "pulled"))
			g.Expect(image.Status == release.Present).To(Equal(status == 0), "seed %d: %v\n%s\n%s", seed, image, output, drawn.objects())
			outcome := string(image.Status)
			if status != 0 {
				outcome = metadata.Reason(image.Problems[0].Err)
			}
			outcomes[outcome]++
		}
	}
	t.Log(outcomes)
	g.Expect(outcomes).To(And(HaveKey("present"), HaveKey("RefusedByNodes"), HaveKey("Unsigned"), HaveKey("Untrusted"), HaveKey("NotFound")))
}

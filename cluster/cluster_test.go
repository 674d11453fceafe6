package cluster_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

const pullSecret = `{"auths":{"mirror.lab":{"auth":"dTpzM2NyM3Q="}}}`

var (
	ca         = string(must(testnet.SelfSigned("mirror.lab")).CertPEM)
	someDigest = digest.FromString("release")
	// site has one object of each kind, by where a must-gather keeps it.
	site = map[string]string{
		"cluster-scoped-resources/config.openshift.io/imagedigestmirrorsets/a.yaml": mirrorSet("a", "quay.io/ocp", "mirror.lab/ocp"),
		"cluster-scoped-resources/config.openshift.io/images.yaml": `{apiVersion: config.openshift.io/v1, kind: Image, metadata: {name: cluster},
			spec: {additionalTrustedCA: {name: hosts}, registrySources: {blockedRegistries: [docker.io]}}}`,
		"cluster-scoped-resources/config.openshift.io/proxies.yaml": `{apiVersion: config.openshift.io/v1, kind: Proxy, metadata: {name: cluster},
			spec: {trustedCA: {name: all}, httpsProxy: "http://p.lab"}, status: {httpsProxy: "http://p.lab", noProxy: .svc}}`,
		"cluster-scoped-resources/config.openshift.io/clusterversions/version.yaml": `{apiVersion: config.openshift.io/v1, kind: ClusterVersion, metadata: {name: version},
			spec: {channel: stable-4.18}, status: {desired: {version: 4.18.3, image: "quay.io/ocp/release@` + string(someDigest) + `", architecture: Multi}}}`,
		"cluster-scoped-resources/core/nodes/a.yaml":             `{apiVersion: v1, kind: Node, metadata: {name: a}, status: {nodeInfo: {architecture: arm64}}}`,
		"cluster-scoped-resources/core/nodes/b.yaml":             `{apiVersion: v1, kind: Node, metadata: {name: b}, status: {nodeInfo: {architecture: amd64, operatingSystem: windows}}}`,
		"namespaces/openshift-config/core/configmaps/hosts.yaml": configMap("hosts", "mirror.lab..5000", ca),
		"namespaces/openshift-config/core/configmaps/all.yaml":   configMap("all", "ca-bundle.crt", ca),
		"namespaces/openshift-config-managed/core/configmaps.yaml": `{apiVersion: v1, kind: ConfigMap, binaryData: {sha256-` + someDigest.Encoded() + `-1: c2ln},
			metadata: {name: s, namespace: openshift-config-managed, labels: {release.openshift.io/verification-signatures: ""}}}`,
		"namespaces/ops/operators.coreos.com/subscriptions.yaml": `{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: foo, namespace: ops},
			spec: {name: foo, channel: stable, source: rh, sourceNamespace: market}, status: {installedCSV: foo.v1}}`,
		"namespaces/ops/operators.coreos.com/clusterserviceversions/foo.v1.yaml":  csv("ops"),
		"namespaces/apps/operators.coreos.com/clusterserviceversions/foo.v1.yaml": csv("apps"),
		"namespaces/market/operators.coreos.com/catalogsources/rh.yaml": `{apiVersion: operators.coreos.com/v1alpha1, kind: CatalogSource, metadata: {name: rh, namespace: market},
			spec: {image: "mirror.lab/index:v1", sourceType: grpc}}`,
	}
)

func mirrorSet(name, source, location string) string {
	return fmt.Sprintf("{apiVersion: config.openshift.io/v1, kind: ImageDigestMirrorSet, metadata: {name: %s}, spec: {imageDigestMirrors: [{source: %s, mirrors: [%q]}]}}", name, source, location)
}

func configMap(name, key, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: openshift-config}, data: {%s: %q}}", name, key, value)
}

func secret(content string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: pull-secret, namespace: openshift-config}, type: x, data: {.dockerconfigjson: " + encoded(content) + "}}"
}

func csv(namespace string) string {
	return `{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: foo.v1, namespace: ` + namespace + `, annotations: {olm.operatorNamespace: ops,
		operatorframework.io/properties: '{"properties":[{"type":"olm.maxOpenShiftVersion","value":4.20}]}'}}, spec: {version: 1.0.0,
		relatedImages: [{image: a.example/operand}, {image: a.example/operator}], install: {spec: {deployments: [{spec: {template: {spec: {containers: [{image: a.example/operator}]}}}}]}}}}`
}

func read(documents ...string) *cluster.Cluster {
	return must(cluster.Read(strings.NewReader(strings.Join(documents, "\n---\n"))))
}

func siteObjects() (objects []sitefile.Value) {
	for _, path := range slices.Sorted(maps.Keys(site)) {
		objects = append(objects, must(sitefile.ParseObjects([]byte(site[path])))...)
	}
	return objects
}

// asList prints objects as oc get -o yaml does.
func asList(objects []sitefile.Value) string {
	var text strings.Builder
	for _, object := range objects {
		var node yaml.Node
		must(0, yaml.Unmarshal(must(json.Marshal(object)), &node))
		inBlockStyle(&node)
		text.WriteString("- " + strings.ReplaceAll(strings.TrimSpace(string(must(yaml.Marshal(&node)))), "\n", "\n  ") + "\n")
	}
	return "apiVersion: v1\nitems:\n" + text.String() + "kind: List\nmetadata:\n  resourceVersion: \"\"\n"
}

func inBlockStyle(node *yaml.Node) {
	node.Style = 0
	for _, child := range node.Content {
		inBlockStyle(child)
	}
}

func writeFiles(t *testing.T, below string, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, below, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

func TestEveryFormOfAClustersObjectsSaysTheSame(t *testing.T) {
	objects, kindless := siteObjects(), siteObjects()
	for _, object := range kindless {
		object.Take("kind")
		object.Take("apiVersion")
	}
	padding := slices.Repeat(must(sitefile.ParseObjects([]byte(`{kind: Pod, spec: {x: "`+strings.Repeat("x", 100<<10)+`"}}`))), 4)
	padded := slices.Concat(padding, objects[:5], padding, padding, objects[5:], padding)
	gathered := maps.Clone(site)
	// It would say so if it opened these.
	gathered["namespaces/apps/operators.coreos.com/clusterserviceversions/foo.v1.yaml"], gathered["namespaces/apps/core/pods.yaml"] = "{", "{"
	gathered["namespaces/openshift-config/core/secrets.yaml"] = "{"
	for name, load := range map[string]func() *cluster.Cluster{
		"documents":                      func() *cluster.Cluster { return read(slices.Collect(maps.Values(site))...) },
		"a list":                         func() *cluster.Cluster { return read(asList(objects)) },
		"a list that is read in pieces":  func() *cluster.Cluster { return read(asList(padded)) },
		"two lists with no line between": func() *cluster.Cluster { return read(asList(objects[:3]) + asList(objects[3:])) },
		"CRLF in UTF-16": func() *cluster.Cluster {
			return read(must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(asList(padded), "\n", "\r\n"))))
		},
		"JSON lists": func() *cluster.Cluster {
			return read(fmt.Sprintf(`{"items":%s,"kind":"List"} {"items":%s}`, must(json.Marshal(objects[:3])), must(json.Marshal(objects[3:]))))
		},
		"objects in memory": func() *cluster.Cluster { return must(cluster.FromObjects(objects...)) },
		"typed objects":     func() *cluster.Cluster { return must(cluster.FromObjects(kindless)) },
		"a directory": func() *cluster.Cluster {
			return must(cluster.Load(writeFiles(t, "", map[string]string{"a.yaml": asList(objects[:3]), "b.yml": asList(objects[3:]), "login.json": pullSecret, "notes.txt": "{"})))
		},
		"a must-gather": func() *cluster.Cluster {
			return must(cluster.Load(writeFiles(t, "quay-io-must-gather-sha256-0", gathered)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, c := NewWithT(t), load()
			g.Expect(c.Warnings).To(BeEmpty())
			g.Expect(c.Rules.Candidates(must(metadata.ParseReference(c.Version.Image)))[0].Ref.Name()).To(Equal("mirror.lab/ocp/release"))
			g.Expect(c.Rules.Candidates(must(metadata.ParseReference("alpine")))).To(BeEmpty())
			g.Expect(c.Trust).To(Equal(registryclient.Trust{CABundle: []byte(ca + "\n"), HostCABundles: map[string]string{"mirror.lab..5000": ca}}))
			g.Expect(c.Proxy).To(Equal(&registryclient.Proxy{HTTPS: "http://p.lab", NoProxy: ".svc"}))
			g.Expect(c.Platforms).To(ConsistOf(HaveField("Architecture", "arm64")))
			g.Expect(c.Version).To(And(HaveField("Version", "4.18.3"), HaveField("Channel", "stable-4.18"), HaveField("Multi", true)))
			g.Expect(c.Signatures(t.Context(), someDigest)).To(ConsistOf(BeEquivalentTo("sig")))
			g.Expect(c.Subscriptions).To(Equal([]cluster.Subscription{{Namespace: "ops", Name: "foo", Package: "foo", Channel: "stable", Source: "rh", SourceNamespace: "market", InstalledCSV: "foo.v1"}}))
			g.Expect(c.Operators).To(Equal([]cluster.Operator{
				{Namespace: "ops", Name: "foo.v1", Version: "1.0.0", Images: []string{"a.example/operator"}, RelatedImages: []string{"a.example/operand"}, MaxOpenShiftVersion: "4.20"},
			}))
			g.Expect(c.CatalogSources).To(Equal([]cluster.CatalogSource{{Namespace: "market", Name: "rh", Image: "mirror.lab/index:v1"}}))
		})
	}
}

func TestAnInstallConfigHasTheSameSettings(t *testing.T) {
	g := NewWithT(t)
	c := read(fmt.Sprintf(`{apiVersion: v1, baseDomain: lab, pullSecret: %q, additionalTrustBundle: %q, proxy: {httpProxy: "http://p.lab"},
		controlPlane: {architecture: amd64}, compute: [{architecture: arm64}], imageDigestSources: [{source: quay.io, mirrors: [mirror.lab]}]}`, pullSecret, ca))
	g.Expect(c).To(And(HaveField("IsInstall", true), HaveField("PullSecret", BeEquivalentTo(pullSecret)), HaveField("Platforms", HaveLen(2)), HaveField("Warnings", BeEmpty())))
	g.Expect(c).To(And(HaveField("Proxy.HTTP", "http://p.lab"), HaveField("Trust.CABundle", ContainSubstring(ca)), HaveField("Rules.Empty()", false)))
	g.Expect(must(cluster.FromObjects(siteObjects())).Apply(read(secret("4 bytes long"))).Apply(c).PullSecret).To(BeEquivalentTo(pullSecret), "it supplies what a must-gather lacks")
	image, _, err := c.ImageOf("4.18.3")
	g.Expect(image, err).To(HaveSuffix(":4.18.3-multi"))
}

func TestOneBadObjectDoesNotLoseTheOthers(t *testing.T) {
	never := strings.Replace(mirrorSet("b", "quay.io/ocp", "other.lab"), "mirrors:", "mirrorSourcePolicy: NeverContactSource, mirrors:", 1)
	for name, test := range map[string]struct{ object, warning string }{
		"a mirror is no place":                 {mirrorSet("b", "a.example", "not a place"), `left out: invalid mirror rules: ImageDigestMirrorSet "b"`},
		"two sets have two policies":           {never, "two policies"},
		"a CA is no certificate":               {configMap("user-ca-bundle", "ca-bundle.crt", "s3cr3t"), "user-ca-bundle: CA bundle"},
		"a ConfigMap is named, not given":      {`{kind: Image, metadata: {name: cluster}, spec: {additionalTrustedCA: {name: cas}}}`, "openshift-config/cas, which was not given"},
		"the proxy is no URL":                  {`{kind: Proxy, metadata: {name: cluster}, spec: {httpProxy: "ftp://u:s3cr3t@p"}}`, "Proxy cluster: the proxy is not"},
		"the pull secret does not parse":       {secret("s3cr3t"), "its pull secret is left out"},
		"a policy has no scopes":               {`{kind: ClusterImagePolicy, metadata: {name: p}, spec: {}}`, "it has no spec.scopes"},
		"a signature's ConfigMap has no label": {`{kind: ConfigMap, metadata: {name: s, namespace: openshift-config-managed}, binaryData: {sha256-0: ""}}`, "with the label"},
		"a Subscription has the wrong shape":   {`{kind: Subscription, metadata: {name: s}, spec: {channel: [a]}}`, "wrong type"},
		"a bundle has another key":             {configMap("user-ca-bundle", "ca.crt", ca), "it has no key ca-bundle.crt"},
		"the Secret has another key":           {strings.Replace(secret(pullSecret), ".dockerconfigjson", "config", 1), "it has no key .dockerconfigjson"},
		"the proxy's password is masked":       {`{kind: Proxy, status: {httpsProxy: "http://bob:****@p.lab"}}`, "the environment's proxy is used"},
		"a mirror set's kind is mistyped":      {strings.Replace(mirrorSet("b", "a.example", "m.lab"), "MirrorSet", "Mirrorset", 1), "it has mirror rules"},
		"a version has no status":              {`{kind: ClusterVersion}`, "names no release"},

		"a must-gather has blanked the secret": {secret("2791 bytes long"), ""},
		"another group has the same kind":      {`{apiVersion: messaging.knative.dev/v1, kind: Subscription, spec: {channel: {name: a}}}`, ""},
		"another Secret is there":              {strings.Replace(secret("x"), "pull-secret", "other", 1), ""},
	} {
		t.Run(name, func(t *testing.T) {
			g, c := NewWithT(t), read(mirrorSet("a", "quay.io/ocp", "mirror.lab"), test.object)
			g.Expect(c.Rules.ImageOverrides()).To(Equal("quay.io/ocp=mirror.lab"))
			g.Expect(c.PullSecret).To(BeNil())
			g.Expect(errorOf(registryclient.New(c.ClientOptions()...))).To(Succeed())
			if test.warning == "" {
				g.Expect(c.Warnings).To(BeEmpty())
			} else {
				g.Expect(c.Warnings).To(ConsistOf(And(ContainSubstring(test.warning), Not(ContainSubstring("s3cr3t")))))
			}
		})
	}
}

func TestWhatIsNoDumpIsRefused(t *testing.T) {
	long := asList(slices.Repeat(siteObjects(), 300))
	for text, want := range map[string]string{
		"":                                  "no Kubernetes object",
		"NAME   AGE\nversion  3d\n":         "no Kubernetes object",
		pullSecret:                          "no Kubernetes object",
		`{"items":[{"kind":"Node"}`:         "cut short",
		long + "\tx: y\n":                   fmt.Sprint("line ", strings.Count(long, "\n")+1),
		"a: " + strings.Repeat("x", 17<<20): "limit of 16 MiB",
	} {
		NewWithT(t).Expect(errorOf(cluster.Read(strings.NewReader(text)))).To(MatchError(ContainSubstring(want)))
	}
	NewWithT(t).Expect(read("apiVersion: v1\nitems: []\nkind: List\n").Warnings).To(BeEmpty())
	NewWithT(t).Expect(errorOf(cluster.Load(t.TempDir()))).To(MatchError(ContainSubstring("is no must-gather")))
}

func TestApplyingReplacesObjectsOfTheSameName(t *testing.T) {
	g, before := NewWithT(t), must(cluster.FromObjects(siteObjects()))
	after := before.Apply(read(mirrorSet("a", "quay.io/new", "mirror.lab/new"), mirrorSet("b", "quay.io/more", "mirror.lab/more"),
		"{kind: Subscription, metadata: {name: foo, namespace: ops}, spec: {name: foo, channel: fast}}"))
	g.Expect(after.Rules.ImageOverrides()).To(Equal("quay.io/more=mirror.lab/more,quay.io/new=mirror.lab/new"))
	g.Expect(after.Subscriptions).To(ConsistOf(And(HaveField("Channel", "fast"), HaveField("InstalledCSV", "foo.v1"))))
	g.Expect(before.Rules.ImageOverrides()).To(Equal("quay.io/ocp=mirror.lab/ocp"))
}

func FuzzRead(f *testing.F) {
	f.Add(asList(siteObjects()))
	f.Add(string(must(json.Marshal(siteObjects()))))
	f.Fuzz(func(t *testing.T, text string) {
		c, err := cluster.Read(strings.NewReader(text))
		if err != nil {
			return
		}
		NewWithT(t).Expect(errorOf(registryclient.New(c.ClientOptions()...))).To(Succeed())
		for _, warning := range c.Warnings {
			NewWithT(t).Expect(printable.Text(warning)).To(Equal(warning))
		}
	})
}

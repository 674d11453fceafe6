package disk_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/signature"
)

var _ signature.Store = (*disk.Provider)(nil)

func TestOpenPGPSignaturesAreFound(t *testing.T) {
	images := newRelease()
	d, archive := images[0].top, asArchive(images...)
	signed := fake.NewSigner("vendor").OpenPGPSignature(releaseRef, d)
	configMap := fmt.Sprintf(`{"kind":"ConfigMap","binaryData":{"sha256-%s-1":%q,"sha256-%s-1":"eA=="}}`,
		d.Encoded(), base64.StdEncoding.EncodeToString(signed), images[1].top.Encoded())
	rawPath, mapPath := "working-dir/signatures/"+releaseTag+"-sha256-"+d.Encoded(), "working-dir/cluster-resources/signature-configmap.yaml"
	raw := files{rawPath: string(signed)}
	for name, test := range map[string]struct {
		files files
		err   string
	}{
		"as a file in an archive":        {numbered(archive, raw), ""},
		"in an archive's ConfigMap":      {numbered(archive.with(files{mapPath: configMap})), ""},
		"once, where both have it":       {numbered(archive.with(raw).with(files{mapPath: configMap})), ""},
		"beside the tars":                {numbered(archive).with(raw).with(files{strings.Replace(rawPath, "/4", "/._4", 1): "x"}), ""},
		"in a tar that has no images":    {numbered(archive).with(files{"backup.tar": raw.under("out").tar()}), ""},
		"in oc's config directory":       {asToDir(images...).with(files{"config/signature-sha256-" + d.Encoded()[:16] + ".json": configMap}), ""},
		"beside a broken ConfigMap":      {archive.with(raw).with(files{mapPath: "{"}), "signature-configmap.yaml: not YAML"},
		"beside one that is not base64":  {archive.with(raw).with(files{mapPath: `{"binaryData":{"sha256-` + d.Encoded() + `-1":"!"}}`}), "is not base64"},
		"before a bad one in its file":   {archive.with(files{mapPath: configMap + "\n---\n" + `{"kind":"ConfigMap","binaryData":1}`}), "ConfigMap"},
		"beside one that is past limits": {archive.with(raw).with(files{"working-dir/signatures/sha256-" + d.Encoded(): strings.Repeat("x", 65<<10)}), "limit of 64 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			g, p := NewWithT(t), test.files.open(t)
			found, err := p.Signatures(t.Context(), d)
			g.Expect(found).To(Equal([][]byte{signed}))
			if test.err != "" {
				g.Expect(err).To(And(MatchError(metadata.ErrInvalidContent), MatchError(ContainSubstring(test.err))))
				return
			}
			g.Expect(err).To(Succeed())
			g.Expect(p.Signatures(t.Context(), digest.FromString("other"))).To(BeEmpty())
			g.Expect(errorOf(p.Signatures(t.Context(), "x"))).To(MatchError(metadata.ErrInvalidReference))
		})
	}
}

func TestSignaturesAreLimited(t *testing.T) {
	archive, d := asArchive(newRelease()...), digest.FromString("signed")
	many, large := files{}, files{"large": strings.Repeat("x", 4<<20)}
	for i := range 129 {
		name := fmt.Sprintf("working-dir/signatures/%d-sha256-%s", i, d.Encoded())
		many[name], large[name] = fmt.Sprint(i), hardLinkTo+"large"
	}
	large["working-dir/signatures/z-sha256-"+d.Encoded()] = "not reached"
	g := NewWithT(t)
	g.Expect(errorOf(numbered(archive.with(many)).open(t).Signatures(t.Context(), d))).To(MatchError(ContainSubstring("limit of 128 signatures")))
	found, err := numbered(archive.with(large)).open(t).Signatures(t.Context(), d)
	g.Expect(err).To(MatchError(metadata.ErrInvalidContent))
	g.Expect(found).To(BeEmpty())
}

func TestSigstoreSignaturesAreFoundBesideTheirImages(t *testing.T) {
	origin, signer := fake.NewRegistry(), fake.NewSigner("vendor")
	policy := fmt.Sprintf("{kind: ClusterImagePolicy, spec: {scopes: [%q, %q], policy: {rootOfTrust: {policyType: PublicKey, publicKey: {keyData: %s}}}}}",
		releases, components, base64.StdEncoding.EncodeToString(signer.PEMKey()))
	images := pullRelease(origin, fake.Release{Version: "4.18.3", Files: map[string]string{"release-manifests/policy.yaml": policy}})
	for i, source := range []string{releases, components, components} {
		origin.AddSignatures(source+"@"+string(images[i].top), signer)
		tag := signing.SigstoreTag(images[i].top)
		images = append(images, pull(origin, source+":"+tag, images[i].repository, tag))
	}
	last := images[5]
	for name, test := range map[string]struct {
		files files
		want  release.Status
	}{
		"in an archive":              {numbered(asArchive(images...)), release.Present},
		"in oc's directory":          {asToDir(images...), release.Present},
		"not when one is absent":     {asStorage(images[:5]...), release.Missing},
		"not in another repository":  {asStorage(images[:5]...).with(asStorage(at(last, "other", last.tag))), release.Missing},
		"under a layout's bare name": {asStorage(images[:5]...).with(asLayout(named(last.tag), last).under("layout")), release.Present},
	} {
		t.Run(name, func(t *testing.T) {
			g, p := NewWithT(t), test.files.open(t)
			report := must(release.Check(t.Context(), p, nil, releaseRef, nil, release.CheckOptions{RequireSignatures: true}))
			g.Expect(report.Status()).To(Equal(test.want), "%+v", report)
			g.Expect(p.Tags(t.Context(), releases, nil)).To(ContainElement(releaseTag))
		})
	}
}

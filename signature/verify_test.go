package signature_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/signature"
)

func TestOpenPGPVerdicts(t *testing.T) {
	byAlice, byBob, byMallory := signedBy(alice, release), signedBy(bob, release), signedBy(mallory, release)
	one, either, both := keysOf(armored(alice)), keysOf(armored(alice), armored(bob)), keysOf(verificationConfigMap(armored(alice), armored(bob)))
	down := stub{err: metadata.ErrUnavailable}
	var many [][]byte
	for i := range 128 {
		many = append(many, []byte(strconv.Itoa(i)))
	}
	type stores = []signature.Store
	for name, c := range map[string]struct {
		keys   *signature.Keys
		stores stores
		want   types.GomegaMatcher
	}{
		"a trusted key's signature verifies":           {one, stores{holding(byAlice)}, Succeed()},
		"bad signatures do not hide a good one":        {one, stores{holding(nil, byMallory, signedBy(alice, another), byAlice)}, Succeed()},
		"the signed name is not compared":              {one, stores{holding(alice.OpenPGPSignature("else.example/a:b", release))}, Succeed()},
		"any one loose key suffices":                   {either, stores{holding(byBob)}, Succeed()},
		"keyrings may be satisfied from two stores":    {both, stores{holding(byBob), holding(byAlice)}, Succeed()},
		"every keyring must be satisfied":              {both, stores{holding(byAlice)}, failWith("Untrusted", "keyring verifier-public-key-1")},
		"loose keys are needed beside a ConfigMap":     {keysOf(verificationConfigMap(armored(alice)), armored(bob)), stores{holding(byAlice)}, failWith("Untrusted", "another key")},
		"no signature is unsigned":                     {one, stores{holding(), holding()}, failWith("Unsigned", pinnedRelease)},
		"another key's signature is untrusted":         {one, stores{holding(byMallory)}, failWith("Untrusted", "by another key")},
		"another digest's signature is untrusted":      {one, stores{holding(signedBy(alice, another))}, failWith("Untrusted", string(another))},
		"an empty identity is untrusted":               {one, stores{holding(alice.OpenPGPSignature("", release))}, failWith("Untrusted", "docker-reference")},
		"a failing store does not matter if one is up": {one, stores{down, holding(byAlice)}, Succeed()},
		"what a failing store did read counts":         {one, stores{stub{[][]byte{byAlice}, down.err}}, Succeed()},
		"a failing store is not unsigned":              {one, stores{holding(), down}, failWith("Unavailable", "cannot read")},
		"a failing store is not untrusted":             {one, stores{down, holding(byMallory)}, failWith("Unavailable", "by another key")},
		"too many signatures are refused":              {one, stores{holding(append(many, byAlice)...)}, failWith("InvalidContent", "limit of 128")},
		"a store is needed":                            {one, nil, MatchError(signature.ErrNoStore)},
		"keys are needed":                              {nil, stores{holding(byAlice)}, MatchError(ContainSubstring("no key"))},
		"empty keys trust nobody":                      {&signature.Keys{}, stores{holding(byAlice)}, MatchError(ContainSubstring("no key"))},
	} {
		t.Run(name, func(t *testing.T) { NewWithT(t).Expect(verifyRelease(t, c.keys, c.stores...)).To(c.want) })
	}
}

func TestSigstorePolicies(t *testing.T) {
	const (
		tagged, elsewhere = repository + ":v1", "vendor.example/ocp/release"
		exact             = "matchPolicy: ExactRepository, exactRepository: {repository: " + elsewhere + "}"
		remap             = "matchPolicy: RemapIdentity, remapIdentity: {signedPrefix: vendor.example, prefix: "
	)
	byDefault, anyTag := policy(repository, alice, ""), policy(repository, alice, "matchPolicy: MatchRepository")
	keyless := strings.Replace(byDefault, "PublicKey", "FulcioCAWithRekor", 1)
	otherName := failWith("Untrusted", "for another name")
	for name, c := range map[string]struct {
		keys, signed string
		byDigest     bool
		want         types.GomegaMatcher
	}{
		"a tag's own signature verifies":            {byDefault, tagged, false, Succeed()},
		"another tag's does not":                    {byDefault, repository + ":v2", false, otherName},
		"a digest takes any tag's":                  {byDefault, repository + ":v2", true, Succeed()},
		"a digest takes no other repository's":      {byDefault, elsewhere + ":v1", true, otherName},
		"a bare repository needs MatchRepository":   {byDefault, repository, true, failWith("Untrusted", "MatchRepository")},
		"MatchRepository takes a bare repository":   {anyTag, repository, false, Succeed()},
		"MatchRepository takes no other":            {anyTag, elsewhere, false, otherName},
		"ExactRepository takes that repository":     {policy(repository, alice, exact), elsewhere + ":v2", false, Succeed()},
		"ExactRepository does not take the image's": {policy(repository, alice, exact), tagged, false, otherName},
		"RemapIdentity swaps the prefix":            {policy(repository, alice, remap+"source.example}"), elsewhere + ":v1", false, Succeed()},
		"RemapIdentity keeps the tag":               {policy(repository, alice, remap+"source.example}"), elsewhere + ":v2", false, otherName},
		"RemapIdentity swaps only whole parts":      {policy(repository, alice, remap+"source.example/oc}"), tagged, false, Succeed()},
		"a PEM key takes the tag's signature":       {pemOf(alice), tagged, false, Succeed()},
		"a PEM key takes cosign's bare repository":  {pemOf(alice), repository, false, Succeed()},
		"a PEM key takes no other tag's":            {pemOf(alice), repository + ":v2", false, otherName},
		"a PEM key takes no other repository's":     {pemOf(alice), elsewhere, true, otherName},
		"any one PEM key suffices":                  {pemOf(bob) + pemOf(alice), tagged, false, Succeed()},
		"another key is untrusted":                  {pemOf(bob), tagged, false, failWith("Untrusted", "another key")},
		"all policies of one scope must pass":       {byDefault + "---\n" + policy(repository, bob, ""), tagged, false, failWith("Untrusted", "policy site")},
		"a wider scope's policy is ignored":         {byDefault + "---\n" + policy("*.example", bob, ""), tagged, false, Succeed()},
		"an image out of scope is not verified":     {policy(elsewhere, alice, ""), tagged, false, failWith("Untrusted", "scopes")},
		"a keyless policy is unsupported":           {keyless, tagged, false, failWith("Unsupported", "keyless")},
		"a keyless policy elsewhere is no matter":   {strings.Replace(keyless, repository, elsewhere, 1) + "---\n" + byDefault, tagged, false, Succeed()},
		"a transparency log is unsupported":         {strings.Replace(byDefault, "{keyData", "{rekorKeyData: eA==, keyData", 1), tagged, false, failWith("Unsupported", "rekorKeyData")},
		"an unknown matchPolicy is unsupported":     {policy(repository, alice, "matchPolicy: Any"), tagged, false, failWith("Unsupported", "Any")},
	} {
		t.Run(name, func(t *testing.T) {
			registry, imageRef := fake.NewRegistry(), tagged
			if d := registry.AddImage(tagged, fake.Image{}); c.byDigest {
				imageRef += "@" + string(d)
			}
			registry.AddSignatures(tagged, alice, c.signed)
			_, err := signature.Verify(t.Context(), registry.Client(), imageRef, nil, signature.Options{Keys: keysOf(c.keys)})
			NewWithT(t).Expect(err).To(c.want)
		})
	}
}

const firstMirror, secondMirror = "first.example/ocp/release", "second.example/ocp/release"

// site has a signed index on two digest-only mirrors.
type site struct {
	*fake.Registry
	index, amd64, arm64 digest.Digest
	options             signature.Options
}

func newSite() *site {
	s := &site{Registry: fake.NewRegistry(), options: signature.Options{Keys: keysOf(policy(repository, alice, ""))}}
	amd64, arm64 := fake.Image{Platform: "amd64"}, fake.Image{Platform: "arm64"}
	s.index, s.amd64, s.arm64 = s.AddIndex(repository, amd64, arm64), s.AddImage(repository, amd64), s.AddImage(repository, arm64)
	s.AddSignatures(repository+"@"+string(s.index), alice)
	s.Copy(repository, firstMirror)
	s.Copy(repository, secondMirror)
	return s
}

func (s *site) verify(t *testing.T) (*signature.Result, error) {
	rules := must(mirror.New(must(mirror.Parse([]byte("imageDigestSources: [{source: " + repository + ", mirrors: [" + firstMirror + ", " + secondMirror + "]}]")))...))
	return signature.Verify(t.Context(), s.Client(registryclient.WithMirrors(rules)), repository+"@"+string(s.index), nil, s.options)
}

func attachment(d digest.Digest) string { return firstMirror + ":sha256-" + d.Encoded() + ".sig" }

// relist replaces the index with one whose entries have been changed.
func (s *site) relist(t *testing.T, change func(*ocispec.Index)) {
	var index ocispec.Index
	must(0, json.Unmarshal(must(s.Client().GetManifest(t.Context(), firstMirror+"@"+string(s.index), nil)).Raw, &index))
	change(&index)
	s.index = s.AddManifest(firstMirror, index.MediaType, must(json.Marshal(index))).Digest
}

func TestSigstoreThroughMirrors(t *testing.T) {
	failFor := func(s *site, d digest.Digest, fault fake.Fault) {
		s.Fail(firstMirror, fault.When(func(r fake.Request) bool { return strings.Contains(r.Name, d.Encoded()+".sig") }))
	}
	for name, c := range map[string]struct {
		arrange func(*testing.T, *site)
		want    types.GomegaMatcher
	}{
		"the second mirror serves if the first is down": {func(_ *testing.T, s *site) { s.Fail(firstMirror, fake.Status(503)) }, Succeed()},
		"a signature at another place does not count":   {func(_ *testing.T, s *site) { s.Delete(attachment(s.arm64)) }, failWith("Unsigned", "linux/arm64")},
		"an unwanted platform needs no signature": {func(_ *testing.T, s *site) {
			s.Delete(attachment(s.arm64))
			s.options.Platforms = []ocispec.Platform{{Architecture: "amd64"}}
		}, Succeed()},
		"a wanted platform must be listed": {func(_ *testing.T, s *site) {
			s.options.Platforms = []ocispec.Platform{{Architecture: "amd64"}, {Architecture: "s390x"}}
		}, failWith("NoMatchingPlatform", "s390x")},
		"another image's signature is untrusted": {func(t *testing.T, s *site) {
			s.Tag(attachment(s.arm64), must(metadata.Pin(t.Context(), s.Client(), attachment(s.amd64), nil)).Digest)
		}, failWith("Untrusted", "another digest")},
		"a missing image is not unsigned":     {func(_ *testing.T, s *site) { s.Delete(firstMirror + "@" + string(s.arm64)) }, failWith("NotFound", "linux/arm64")},
		"a failing registry is not unsigned":  {func(_ *testing.T, s *site) { failFor(s, s.arm64, fake.Status(503)) }, failWith("Unavailable", "")},
		"a refusing registry is not unsigned": {func(_ *testing.T, s *site) { failFor(s, s.arm64, fake.Status(403)) }, failWith("Unauthorized", "")},
		"one unsigned image settles it": {func(_ *testing.T, s *site) {
			failFor(s, s.amd64, fake.Status(403))
			s.Delete(attachment(s.arm64))
		}, failWith("Unsigned", "linux/arm64")},
		"an empty index is not verified": {func(t *testing.T, s *site) {
			s.relist(t, func(index *ocispec.Index) { index.Manifests = index.Manifests[:0] })
		}, failWith("NoMatchingPlatform", "no image")},
		"an attestation needs no signature": {func(t *testing.T, s *site) {
			s.Delete(attachment(s.arm64))
			s.relist(t, func(index *ocispec.Index) { index.Manifests[1].Platform.Architecture = "unknown" })
		}, Succeed()},
		"an image that is only labelled as one does": {func(t *testing.T, s *site) {
			s.Delete(attachment(s.arm64))
			s.relist(t, func(index *ocispec.Index) { index.Manifests[1].ArtifactType = "application/x.attestation" })
		}, failWith("Unsigned", "linux/arm64")},
		"both kinds must pass, so OpenPGP": {func(_ *testing.T, s *site) {
			s.options = signature.Options{Keys: keysOf(pemOf(alice), armored(bob)), Stores: []signature.Store{holding()}}
		}, failWith("Unsigned", "no store has")},
		"both kinds must pass, so sigstore": {func(_ *testing.T, s *site) {
			s.options = signature.Options{Keys: keysOf(pemOf(bob), armored(bob)), Stores: []signature.Store{holding(signedBy(bob, s.index))}}
		}, failWith("Untrusted", "another key")},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite()
				c.arrange(t, s)
				result, err := s.verify(t)
				NewWithT(t).Expect(err).To(c.want)
				NewWithT(t).Expect(result == nil).To(Equal(err != nil))
			})
		})
	}
}

func TestTheResultListsWhatWasAccepted(t *testing.T) {
	g, s := NewWithT(t), newSite()
	s.options.Keys = keysOf(pemOf(alice), policy(repository, alice, ""), armored(bob))
	s.options.Stores = []signature.Store{holding(bob.OpenPGPSignature("a\x1b[0m", s.index))}
	block, _ := pem.Decode(alice.PEMKey())
	key := digest.FromBytes(block.Bytes).String()

	g.Expect(s.verify(t)).To(Equal(&signature.Result{Digest: s.index, Signatures: []signature.Signature{
		{Kind: signature.OpenPGP, Digest: s.index, Key: fingerprintOf(bob), Identity: `a\x1b[0m`},
		{Kind: signature.Sigstore, Digest: s.amd64, Key: key, Identity: repository + "@" + string(s.amd64)},
		{Kind: signature.Sigstore, Digest: s.arm64, Key: key, Identity: repository + "@" + string(s.arm64)},
	}}))
	g.Expect(s.Requests()).To(HaveEach(HaveField("Host", "first.example")))
}

func TestAProviderCannotSwapTheImage(t *testing.T) {
	options := signature.Options{Keys: keysOf(pemOf(alice))}
	NewWithT(t).Expect(signature.Verify(t.Context(), &fake.Provider{Digest: another}, pinnedRelease, nil, options)).Error().To(failWith("InvalidContent", "another digest"))
}

func TestAProvidersPanicReachesTheCaller(t *testing.T) {
	s := newSite()
	provider := &fake.Provider{GetManifestFunc: func(ctx context.Context, imageRef string, _ []byte, opts ...metadata.Option) (*metadata.Manifest, error) {
		if metadata.NewOptions(opts...).Direct {
			panic("in the provider")
		}
		return s.Client().GetManifest(ctx, imageRef, nil)
	}}
	NewWithT(t).Expect(func() {
		_, _ = signature.Verify(t.Context(), provider, repository+"@"+string(s.index), nil, s.options)
	}).To(PanicWith("in the provider"))
}

package metadata_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/metadata"
)

var d = digest.FromString("an image")

func TestParseReference(t *testing.T) {
	for text, want := range map[string]metadata.Reference{
		"tool":                              {Registry: "docker.io", Repository: "library/tool", Tag: "latest"},
		"index.docker.io/team/tool:1":       {Registry: "docker.io", Repository: "team/tool", Tag: "1"},
		"registry.example:5000":             {Registry: "docker.io", Repository: "library/registry.example", Tag: "5000"},
		"localhost/a":                       {Registry: "localhost", Repository: "a", Tag: "latest"},
		"Registry.Example:5000/a/b/c:V1":    {Registry: "Registry.Example:5000", Repository: "a/b/c", Tag: "V1"},
		"[fd00::1]/a@" + string(d):          {Registry: "[fd00::1]", Repository: "a", Digest: d},
		"[FD00:0::1]:5000/a:1@" + string(d): {Registry: "[FD00:0::1]:5000", Repository: "a", Tag: "1", Digest: d},
	} {
		NewWithT(t).Expect(metadata.ParseReference(text)).To(Equal(want), text)
	}
}

func TestBadReferences(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                       "it is empty",
		"r.example/app:v1\n":                     `app:v1\n: invalid image reference: it has white space`,
		"2001:db8::5/app":                        "an IPv6 address needs brackets",
		"[1:2]/app":                              "the brackets do not hold an IPv6 address",
		"[fe80::1%eth0]/app":                     "the host is not",
		"r.example:70000/app":                    "the port is not between",
		"docker://r.example/app":                 "must not have a scheme",
		"https://user:s3cr3t@r.example/app":      "https://***@r.example/app",
		"user:s3/cr@3t@r.example/app@" + hex(64): "a login belongs in the pull secret",
		"user:s3cr3t@bastion:5000":               "***@bastion:5000",
		"r.example/app@sha256:123":               "r.example/app@sha256:123: invalid image reference: the digest is not",
		"r.example/app@4.18.0":                   "r.example/app@4.18.0: invalid image reference: the digest is not",
		"s3cr3t@r.example/app":                   "***@r.example/app",
		"r.example/App":                          "must be lower case",
		"r.example/app@sha256:abc":               "r.example/app@sha256:abc: invalid image reference: the digest is not",
		"r.example/" + strings.Repeat("a", 256):  "over 255 characters",
		strings.Repeat("a", 1<<20):               "(1048576 bytes): invalid image reference: it is too long",
		"r.example/../app":                       "want [host[:port]/]repository",
		"r.example/app:\x1b[2J":                  `app:\x1b[2J`,
		strings.Repeat("a", 64):                  "want [host[:port]/]repository",
	} {
		_, err := metadata.ParseReference(text)
		NewWithT(t).Expect(err).To(And(
			BeAssignableToTypeOf(&metadata.Error{}), MatchError(metadata.ErrInvalidReference), MatchError(And(ContainSubstring(cause), Not(MatchRegexp("s3/?cr"))))))
	}
}

func hex(n int) string { return "sha256:" + strings.Repeat("a", n) }

func TestReferencesRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 2000 {
		ref := metadata.Reference{
			Registry:   pick("r.example", "A-b.Example", "localhost", "10.0.0.1", fmt.Sprintf("[fd00::%x]", random.IntN(1<<16))) + pick("", ":443", ":5000"),
			Repository: pick("a", "a.b", "a__b", "a--b") + strings.Repeat(pick("/c", "/0", "/d_e"), random.IntN(4)),
			Tag:        pick("v1", "_X", "4.18.0-ec.1", "5000"),
			Digest:     digest.Digest(pick("", string(d), string(digest.SHA512.FromString("x")))),
		}
		if ref.Digest != "" {
			ref.Tag = pick("", ref.Tag)
		}
		NewWithT(t).Expect(metadata.ParseReference(ref.String())).To(Equal(ref))
	}
}

func FuzzParseReference(f *testing.F) {
	for _, seed := range []string{"tool", "[fd00::1]:5000/a:1@" + string(d), "u:p@h.io/a", "A/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		if ref, err := metadata.ParseReference(text); err != nil {
			g.Expect(err).To(And(MatchError(metadata.ErrInvalidReference), MatchError(Not(MatchRegexp(`[[:cntrl:]]`)))))
		} else {
			g.Expect(metadata.ParseReference(ref.String())).To(Equal(ref))
		}
	})
}

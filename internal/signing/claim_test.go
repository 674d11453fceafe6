package signing_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/signing"
)

const signed = digest.Digest("sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855")

func claim(claimType signing.ClaimType) string {
	return fmt.Sprintf(`{"critical":{"type":%q,"image":{"docker-manifest-digest":%q},"identity":{"docker-reference":"a.example/b:c"}},"optional":{}}`, claimType, signed)
}

func TestCheck(t *testing.T) {
	// Each case is a change to a good claim, and the complaint that each type then has.
	for name, c := range map[string]struct{ from, to, atomic, cosign string }{
		"a creator and a time are allowed":     {`{}`, `{"creator":"x","timestamp":1}`, "", ""},
		"optional may be null":                 {`{}`, `null`, "", ""},
		"only a node needs optional":           {`,"optional":{}`, ``, "", "optional is not"},
		"only a node ignores unknown options":  {`{}`, `{"x":1}`, `"x" is unknown`, ""},
		"a time is an integer":                 {`{}`, `{"timestamp":1.5}`, "integer", "integer"},
		"a creator is a string":                {`{}`, `{"creator":1}`, "string", "string"},
		"an unknown critical key is refused":   {`"image"`, `"x":1,"image"`, `"x" is unknown`, `"x" is unknown`},
		"a key in another case is refused":     {`"image"`, `"Image"`, "unknown", "unknown"},
		"a repeated key is refused":            {`"image"`, `"image":{},"\u0069mage"`, "repeats", "repeats"},
		"an empty identity is refused":         {`a.example/b:c`, ``, "docker-reference", "docker-reference"},
		"another digest is refused":            {`e3b0`, `0000`, "another digest", "another digest"},
		"another type is refused":              {` signature`, ` attestation`, "of the type", "of the type"},
		"anything after the claim is refused":  {`{}}`, `{}}{}`, "not a JSON object", "not a JSON object"},
		"a control character is shown escaped": {`e3b0`, `\u001b`, `\x1b`, `\x1b`},
	} {
		t.Run(name, func(t *testing.T) {
			for claimType, want := range map[signing.ClaimType]string{signing.Atomic: c.atomic, signing.Cosign: c.cosign} {
				identity, err := signing.CheckClaim([]byte(strings.Replace(claim(claimType), c.from, c.to, 1)), claimType, signed)
				if want == "" {
					NewWithT(t).Expect(identity, err).To(Equal("a.example/b:c"))
				} else {
					NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)), string(claimType))
				}
			}
		})
	}
}

func TestRejectionsAreFewAndDistinct(t *testing.T) {
	var rejections signing.Rejections
	for i := range 12 {
		rejections.Add(fmt.Errorf("is %d", i/2))
	}
	NewWithT(t).Expect(rejections.String()).To(Equal("a signature is 0; a signature is 1; a signature is 2; a signature is 3; a signature is 4; and 1 more"))
}

// What Check accepts, a lax reader must understand in the same way.
func FuzzCheck(f *testing.F) {
	f.Add([]byte(claim(signing.Cosign)))
	f.Fuzz(func(t *testing.T, data []byte) {
		g := NewWithT(t)
		identity, err := signing.CheckClaim(data, signing.Cosign, signed)
		if err != nil {
			g.Expect(err.Error()).NotTo(MatchRegexp(`[[:cntrl:]]`))
			return
		}
		var lax struct {
			Critical struct{ Image, Identity map[string]string }
		}
		g.Expect(json.Unmarshal(data, &lax)).To(Succeed())
		g.Expect(lax.Critical.Image).To(Equal(map[string]string{"docker-manifest-digest": string(signed)}))
		g.Expect(lax.Critical.Identity).To(Equal(map[string]string{"docker-reference": identity}))
	})
}

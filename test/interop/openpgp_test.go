//go:build interop

package interop_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/signature"
)

func TestOpenPGPVerdictsEqualSkopeos(t *testing.T) {
	t.Parallel()
	s, origin, signer := newSigningSite(t), fake.NewRegistry(), fake.NewSigner("fake")
	t.Cleanup(func() { must(s.try("gpgconf", "--kill", "gpg-agent")) })
	imageRef := s.host + "/release:v1"
	d := origin.AddImage(imageRef, fake.Image{})
	s.push(origin, "release:v1")

	const longAgo, daysLater = "--faked-system-time=20200101T000000!", "--faked-system-time=20200102T000000!"
	s.gpg(longAgo, "--quick-generate-key", "<rsa@example.com>", "rsa2048", "sign", "never")
	s.gpg(longAgo, "--quick-generate-key", "<eddsa@example.com>", "ed25519", "sign", "never")
	s.gpg(longAgo, "--quick-generate-key", "<expired@example.com>", "ed25519", "sign", "1w")
	s.gpg(longAgo, "--quick-generate-key", "<stranger@example.com>", "rsa2048", "sign", "never")
	s.gpg("--import", writeFile(t, s.home, "fake.asc", signer.OpenPGPKey()))
	keyring := writeFile(t, s.home, "trusted.asc", []byte(s.gpg("--armor", "--export", "rsa@", "fake")))
	sign := func(key string, args ...string) []byte {
		return s.gpgSign(imageRef, d, append(args, "--sign", "--local-user", key+"@example.com")...)
	}
	uncompressed := sign("rsa", "--compress-algo=none")

	for name, c := range map[string]struct {
		signed []byte
		reason string
	}{
		"RSA verifies":                       {sign("rsa"), ""},
		"no compression verifies":            {uncompressed, ""},
		"zlib verifies":                      {sign("rsa", "--compress-algo=zlib", "--digest-algo=SHA256"), ""},
		"bzip2 verifies":                     {sign("rsa", "--compress-algo=bzip2"), ""},
		"one that will expire verifies":      {sign("rsa", "--default-sig-expire=1y"), ""},
		"the fake's verifies":                {signer.OpenPGPSignature(imageRef, d), ""},
		"none is unsigned":                   {nil, "Unsigned"},
		"a tampered one is untrusted":        {bytes.Replace(uncompressed, []byte(`"optional":{}}`), []byte(`"optional":{ }`), 1), "Untrusted"},
		"an expired one is untrusted":        {sign("rsa", daysLater, "--default-sig-expire=1w"), "Untrusted"},
		"a stranger's is untrusted":          {sign("stranger"), "Untrusted"},
		"another digest's is untrusted":      {s.gpgSign(imageRef, digest.FromString("else"), "--sign", "--local-user=rsa@"), "Untrusted"},
		"a message with no signature is too": {s.gpgSign(imageRef, d, "--store"), "Untrusted"},
	} {
		t.Run(name, func(t *testing.T) {
			stored := writeFile(t, s.path("lookaside"), "release@sha256="+d.Encoded()+"/signature-1", c.signed)
			if c.signed == nil {
				must(0, os.Remove(stored))
			}
			options := signature.Options{Keys: must(signature.LoadKeys(keyring)), Stores: []signature.Store{must(signature.LoadStore(s.path("lookaside")))}}
			s.expectVerdict(t, imageRef, options, fmt.Sprintf(`{"type":"signedBy","keyType":"GPGKeys","keyPath":%q}`, keyring), c.reason)
		})
	}

	// A skopeo that is built without gpgme cannot judge these: it knows no EdDSA, and ignores a key's expiry.
	g := NewWithT(t)
	verify := func(key string, signed []byte) error {
		options := signature.Options{
			Keys:   must(signature.ParseKeys([]byte(s.gpg("--export", key+"@")))),
			Stores: []signature.Store{must(signature.LoadStore(writeFile(t, s.home, "signature", signed)))},
		}
		return errorOf(signature.Verify(t.Context(), nil, imageRef+"@"+string(d), nil, options))
	}
	g.Expect(verify("eddsa", sign("eddsa"))).To(Succeed())
	g.Expect(verify("expired", sign("expired", daysLater))).To(MatchError(ContainSubstring("key that has expired")))

	g.Expect(s.gpg("--decrypt", writeFile(t, s.home, "fake.gpg", signer.OpenPGPSignature(imageRef, d)))).To(ContainSubstring(string(d)), "gpg verifies the fake's")
	for _, armor := range []string{"--armor", "--no-armor"} {
		g.Expect(signature.ParseKeys([]byte(s.gpg(armor, "--export-secret-keys", "rsa@")))).Error().To(MatchError(ContainSubstring("private key")))
	}
}

package pgp_test

import (
	"bytes"
	"compress/flate"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"encoding/binary"
	"fmt"
	"io"
	"math/big"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/signature/internal/pgp"
)

const content = "what is signed"

var lastYear = time.Now().AddDate(-1, 0, 0)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func at(when time.Time) *packet.Config {
	return &packet.Config{Time: func() time.Time { return when }, Algorithm: packet.PubKeyAlgoEdDSA}
}

func newKey() *openpgp.Entity { return must(openpgp.NewEntity("test", "", "", at(lastYear))) }

// rsaKey has 512 bytes, as Red Hat's has. Its first is small, so that a signature's is often zero.
var rsaKey = sync.OnceValue(func() *packet.PrivateKey {
	return packet.NewSignerPrivateKey(lastYear, must(rsa.GenerateKey(rand.Reader, 4090)))
})

// newRSAKey returns rsaKey with a new self-signature. A lifetime of 0 is for ever.
func newRSAKey(lifetime uint32) *openpgp.Entity {
	key := &openpgp.Entity{PrimaryKey: &rsaKey().PublicKey, PrivateKey: rsaKey(), Identities: map[string]*openpgp.Identity{}}
	config := at(lastYear)
	config.KeyLifetimeSecs = lifetime
	must(0, key.AddUserId("test", "", "", config))
	return key
}

func export(keys ...*openpgp.Entity) []byte {
	var out bytes.Buffer
	for _, key := range keys {
		must(0, key.Serialize(&out))
	}
	return out.Bytes()
}

func fingerprint(key *openpgp.Entity) string { return fmt.Sprintf("%X", key.PrimaryKey.Fingerprint) }

func sign(key *openpgp.Entity, config *packet.Config) []byte {
	var out bytes.Buffer
	w := must(openpgp.Sign(&out, key, nil, config))
	must(io.WriteString(w, content))
	must(0, w.Close())
	return out.Bytes()
}

func frame(tag uint8, parts ...[]byte) []byte {
	var out bytes.Buffer
	must(0, (&packet.OpaquePacket{Tag: tag, Contents: slices.Concat(parts...)}).Serialize(&out))
	return out.Bytes()
}

func literal(text string) []byte { return frame(11, []byte{'b', 0, 0, 0, 0, 0}, []byte(text)) }

// deflate compresses as Red Hat's signatures are: in a packet whose length is left open.
func deflate(packets []byte) []byte {
	out := bytes.NewBuffer([]byte{0xa3, 1})
	w := must(flate.NewWriter(out, flate.BestSpeed))
	must(w.Write(packets))
	must(0, w.Close())
	return out.Bytes()
}

// signV3 returns the three packets of a message that rsaKey has signed, and the length of its RSA value.
func signV3(hash crypto.Hash, signatureType byte, created uint32) (packets [][]byte, valueSize int) {
	hashID, _ := openpgp.HashToHashId(hash)
	if hash == crypto.SHA1 {
		hashID = 2
	}
	hashed := binary.BigEndian.AppendUint32([]byte{signatureType}, created)
	hasher := hash.New()
	hasher.Write(append([]byte(content), hashed...))
	sum := hasher.Sum(nil)
	value := new(big.Int).SetBytes(must(rsaKey().PrivateKey.(crypto.Signer).Sign(nil, sum, hash)))
	keyID := binary.BigEndian.AppendUint64(nil, rsaKey().KeyId)
	bits := binary.BigEndian.AppendUint16(nil, uint16(value.BitLen())) //nolint:gosec // It is at most 4096.
	return [][]byte{
		frame(4, []byte{3, signatureType, hashID, 1}, keyID, []byte{1}),
		literal(content),
		frame(2, []byte{3, 5}, hashed, keyID, []byte{1, hashID}, sum[:2], bits, value.Bytes()),
	}, len(value.Bytes())
}

func v3(hash crypto.Hash, signatureType byte) []byte {
	packets, _ := signV3(hash, signatureType, 1)
	return slices.Concat(packets...)
}

func TestVerify(t *testing.T) {
	key, other, old := newKey(), newKey(), newRSAKey(0)
	revoked, oldRevoked, withSubkey := newKey(), newRSAKey(0), newKey()
	byRevoked := sign(revoked, at(lastYear))
	must(0, revoked.RevokeKey(packet.KeyCompromised, "", nil))
	must(0, oldRevoked.RevokeKey(packet.KeyCompromised, "", nil))
	must(0, withSubkey.AddSigningSubkey(at(lastYear)))
	brief := at(lastYear)
	brief.KeyLifetimeSecs, brief.SigLifetimeSecs = 60, 60
	expired := must(openpgp.NewEntity("test", "", "", &packet.Config{Time: brief.Time, Algorithm: brief.Algorithm, KeyLifetimeSecs: 60}))
	noted := at(lastYear)
	noted.SignatureNotations = []*packet.Notation{{Name: "must@understand.example", IsCritical: true}}
	parts, _ := signV3(crypto.SHA256, 0, 1)

	for name, c := range map[string]struct {
		key      *openpgp.Entity
		signed   []byte
		rejected string
	}{
		"version 4 verifies":                           {key, sign(key, nil), ""},
		"version 4 with RSA verifies, compressed":      {old, deflate(sign(old, nil)), ""},
		"a subkey signs for its primary key":           {withSubkey, sign(withSubkey, nil), ""},
		"version 3 verifies":                           {old, v3(crypto.SHA256, 0), ""},
		"version 3 with SHA-512 verifies, compressed":  {old, deflate(v3(crypto.SHA512, 0)), ""},
		"another key's is rejected":                    {key, sign(other, nil), fmt.Sprintf("by another key, %016X", other.PrimaryKey.KeyId)},
		"another key's version 3 is rejected":          {key, v3(crypto.SHA256, 0), "by another key"},
		"altered content is rejected":                  {key, bytes.Replace(sign(key, nil), []byte("what"), []byte("that"), 1), "altered"},
		"altered version 3 content is rejected":        {old, slices.Concat(parts[0], literal("else"), parts[2]), "altered"},
		"an expired signature is rejected":             {key, sign(key, brief), "has expired"},
		"one from the future points to the clock":      {key, sign(key, at(time.Now().AddDate(1, 0, 0))), "clock"},
		"an expired key's is rejected":                 {expired, sign(expired, at(lastYear)), "key that has expired"},
		"an expired key's version 3 is rejected":       {newRSAKey(60), v3(crypto.SHA256, 0), "key that has expired"},
		"a revoked key's is rejected":                  {revoked, byRevoked, "revoked"},
		"a revoked key's version 3 is rejected":        {oldRevoked, v3(crypto.SHA256, 0), "revoked"},
		"an unknown critical notation is rejected":     {key, sign(key, noted), "notation"},
		"SHA-1 is rejected":                            {old, v3(crypto.SHA1, 0), "SHA-1"},
		"a certification is no signature of a message": {old, v3(crypto.SHA256, 0x13), "malformed"},
		"an unsigned message is rejected":              {key, literal(content), "not a binary OpenPGP message"},
		"a message without its signature is rejected":  {old, slices.Concat(parts[:2]...), "not a binary OpenPGP message"},
		"a detached signature is rejected":             {old, parts[2], "not a binary OpenPGP message"},
		"a second content is rejected":                 {old, slices.Concat(parts[0], parts[1], parts[2], literal("else")), "not a binary OpenPGP message"},
		"nested compression is rejected":               {key, deflate(deflate(sign(key, nil))), "not a binary OpenPGP message"},
		"a cut message is rejected":                    {old, deflate(v3(crypto.SHA256, 0))[:200], "cut short"},
		"nothing is rejected":                          {key, nil, "not a binary OpenPGP message"},
		"a compression bomb is refused":                {key, deflate(make([]byte, 8<<20)), "limit of 64 KiB"},
		"a large message is refused":                   {key, literal(string(make([]byte, 64<<10))), "limit of 64 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			got, signer, err := must(pgp.ReadKeyring(export(c.key))).Verify(c.signed)
			if c.rejected != "" {
				g.Expect(err).To(MatchError(ContainSubstring(c.rejected)))
				g.Expect(got).To(BeNil())
				return
			}
			g.Expect(err).To(Succeed())
			g.Expect([]string{string(got), signer}).To(Equal([]string{content, fingerprint(c.key)}))
		})
	}
}

// v3OfSize tries one time after another, until the RSA value has that many bytes.
func v3OfSize(want int) [][]byte {
	for created := uint32(0); ; created++ {
		if packets, size := signV3(crypto.SHA256, 0, created); size == want {
			return packets
		}
	}
}

// OpenPGP leaves out a value's leading zeros.
func TestVersion3ValuesOf511And512BytesVerify(t *testing.T) {
	keyring := must(pgp.ReadKeyring(export(newRSAKey(0))))
	for _, size := range []int{511, 512} {
		got, _, err := keyring.Verify(slices.Concat(v3OfSize(size)...))
		NewWithT(t).Expect(string(got), err).To(Equal(content))
	}
}

func TestEveryByteOfAVersion3SignatureCounts(t *testing.T) {
	keyring := must(pgp.ReadKeyring(export(newRSAKey(0))))
	packets, _ := signV3(crypto.SHA256, 0, 1)
	signed := slices.Concat(packets...)
	for i := len(signed) - len(packets[2]); i < len(signed); i++ {
		signed[i] ^= 0x10
		_, _, err := keyring.Verify(signed)
		NewWithT(t).Expect(err).To(HaveOccurred(), "byte %d", i)
		signed[i] ^= 0x10
	}
}

func TestReadPinnedTrustsOnlyThePinnedPrimaryKey(t *testing.T) {
	pinned, foreign := newKey(), newKey()
	byPinned := sign(pinned, nil)
	must(0, pinned.AddSigningSubkey(at(lastYear)))
	must(0, foreign.AddSigningSubkey(at(lastYear)))
	byOthers := [][]byte{sign(pinned, nil), sign(foreign, nil), sign(foreign, &packet.Config{SigningKeyId: foreign.PrimaryKey.KeyId})}
	grafted := *pinned
	grafted.Subkeys = foreign.Subkeys
	for name, data := range map[string][]byte{
		"its own subkey is left out":           export(pinned),
		"a foreign key after it is left out":   export(pinned, foreign),
		"a foreign key before it is left out":  export(foreign, pinned),
		"a foreign subkey on it is left out":   export(&grafted),
		"a key within a packet is not reached": slices.Concat(export(pinned), frame(8, []byte{0}, export(foreign))),
	} {
		t.Run(name, func(t *testing.T) {
			g, keyring := NewWithT(t), must(pgp.ReadPinned(data, []string{fingerprint(pinned)}))
			_, signer, err := keyring.Verify(byPinned)
			g.Expect(signer, err).To(Equal(fingerprint(pinned)))
			for _, signed := range byOthers {
				g.Expect(keyring.Verify(signed)).Error().To(MatchError(ContainSubstring("by another key")))
			}
		})
	}
}

func TestBadKeyringsAreRefused(t *testing.T) {
	var private bytes.Buffer
	must(0, newKey().SerializePrivate(&private, nil))
	public := export(newKey())
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"a private key is named":                {private.Bytes(), "private key"},
		"a private key after a public is named": {slices.Concat(public, private.Bytes()), "private key"},
		"a cut key is named":                    {public[:len(public)-5], "cut short"},
		"an altered user ID is not trusted":     {bytes.Replace(public, []byte("test"), []byte("best"), 1), "self-signature"},
		"nothing is no keyring":                 {nil, "there is none"},
		"too many packets are refused":          {bytes.Repeat(frame(13), 5000), "limit of 4096 packets"},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(pgp.ReadKeyring(c.data)).Error().To(MatchError(ContainSubstring(c.want)))
		})
	}
}

func FuzzVerify(f *testing.F) {
	// Each fuzzing process has another RSA key, so only the fake's signatures verify in them all.
	signer := fake.NewSigner("fuzz")
	keyring := must(pgp.ReadKeyring(append(must(pgp.Dearmor(signer.OpenPGPKey())), export(newRSAKey(0))...)))
	signed := signer.OpenPGPSignature("a.example/b:c", "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855")
	claim, _, err := keyring.Verify(signed)
	NewWithT(f).Expect(err).To(Succeed())
	f.Add(signed, false)
	f.Add(deflate(signed), false)
	f.Add(v3(crypto.SHA256, 0), true)
	f.Fuzz(func(t *testing.T, data []byte, asRSAKey bool) {
		if asRSAKey && len(data) > 14 {
			data = bytes.ReplaceAll(data, data[6:14], binary.BigEndian.AppendUint64(nil, rsaKey().KeyId))
		}
		if got, _, err := keyring.Verify(data); err == nil {
			NewWithT(t).Expect(string(got)).To(BeElementOf(string(claim), content))
		}
	})
}

func FuzzReadPinned(f *testing.F) {
	pinned := must(pgp.Dearmor(fake.NewSigner("pinned").OpenPGPKey()))
	want := fingerprint(must(pgp.ReadKeyring(pinned))[0])
	f.Add(slices.Concat(pinned, export(newKey())))
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, _ := pgp.ReadPinned(data, []string{want})
		for _, key := range keys {
			NewWithT(t).Expect(fingerprint(key)).To(Equal(want))
			NewWithT(t).Expect(key.Subkeys).To(BeEmpty())
		}
	})
}

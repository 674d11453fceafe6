// Package signing has all about signatures that needs no OpenPGP, so that the mirror check need not link that: the
// JSON claim that both kinds sign, their limits and verdicts, and sigstore signatures, verified as a node does.
package signing

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// ClaimType is a claim's critical.type, which keeps a signature of one kind from passing as the other.
type ClaimType string

// The types of OpenPGP and of sigstore signatures.
const (
	Atomic ClaimType = "atomic container signature"
	Cosign ClaimType = "cosign container image signature"
)

// CheckClaim returns the identity in a claim, if the claim is well formed and about the digest. Call it
// only once the signature over the claim has been verified. Its errors suit [Rejections.Add].
func CheckClaim(claim []byte, wantType ClaimType, want digest.Digest) (identity string, err error) {
	var r claimReader
	top := r.object(claim, "the claim", "critical", "optional")
	critical := r.object(top["critical"], "critical", "type", "image", "identity")
	claimType := r.text(critical, "type")
	signed := r.text(r.object(critical["image"], "image", "docker-manifest-digest"), "docker-manifest-digest")
	identity = r.text(r.object(critical["identity"], "identity", "docker-reference"), "docker-reference")
	r.checkOptional(top["optional"], wantType)
	switch {
	case r.err != nil:
		return "", fmt.Errorf("has a malformed claim: %w", r.err)
	case ClaimType(claimType) != wantType:
		return "", fmt.Errorf("is of the type %s", printable.Quote(claimType))
	case signed != string(want):
		return "", fmt.Errorf("is for another digest, %s", printable.Short(signed))
	}
	return identity, nil
}

// claimReader keeps the first fault. It stands in for a struct, with which encoding/json would
// accept repeated keys and keys in another case, so that two readers could see different claims.
type claimReader struct{ err error }

func (r *claimReader) failf(format, subject string) {
	if r.err == nil {
		r.err = fmt.Errorf(format, subject)
	}
}

// object returns an object's fields. If any keys are given, no others are allowed.
func (r *claimReader) object(raw []byte, name string, allowed ...string) map[string]json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(raw, &fields) != nil || fields == nil {
		r.failf("%s is not a JSON object", name)
		return nil
	}
	if count, err := countFields(raw); err != nil || count != len(fields) {
		r.failf("%s repeats a key", name)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if len(allowed) > 0 && !slices.Contains(allowed, key) {
			r.failf("the key %s is unknown", printable.Quote(key))
		}
	}
	return fields
}

func countFields(object []byte) (count int, err error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	for _, err = decoder.Token(); err == nil && decoder.More(); count++ {
		_, keyErr := decoder.Token()
		err = errors.Join(keyErr, decoder.Decode(new(json.RawMessage)))
	}
	return count, err
}

func (r *claimReader) text(fields map[string]json.RawMessage, key string) (value string) {
	if json.Unmarshal(fields[key], &value) != nil || value == "" {
		r.failf("%s is missing, empty or not a string", key)
	}
	return value
}

// checkOptional follows each kind's verifier. The cluster-version operator needs no "optional", but
// refuses unknown keys in it. A node needs one, and ignores them.
func (r *claimReader) checkOptional(raw json.RawMessage, claimType ClaimType) {
	if string(raw) == "null" || raw == nil && claimType == Atomic {
		return
	}
	var allowed []string
	if claimType == Atomic {
		allowed = []string{"creator", "timestamp"}
	}
	fields := r.object(raw, "optional", allowed...)
	if creator, ok := fields["creator"]; ok && json.Unmarshal(creator, new(string)) != nil {
		r.failf("%s is not a string", "creator")
	}
	if timestamp, ok := fields["timestamp"]; ok && json.Unmarshal(timestamp, new(int64)) != nil {
		r.failf("%s is not an integer", "timestamp")
	}
}

package signing

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

// ErrTooMany says that a store has more than [MaxSignatures] for one digest.
var ErrTooMany = fmt.Errorf("%w: a store has more than the limit of %d signatures for it", metadata.ErrInvalidContent, MaxSignatures)

// Distinct collects one digest's signatures from a store, each once.
type Distinct [][]byte

// Add adds the signatures that are new. It returns [ErrTooMany] at the first that does not fit.
func (d *Distinct) Add(signatures ...[]byte) error {
	for _, signature := range signatures {
		if slices.ContainsFunc(*d, func(other []byte) bool { return bytes.Equal(other, signature) }) {
			continue
		}
		if len(*d) == MaxSignatures {
			return ErrTooMany
		}
		*d = append(*d, signature)
	}
	return nil
}

// DigestKey returns a digest as it is written in file names, tags and ConfigMaps' keys, which cannot have a colon.
func DigestKey(d digest.Digest) string { return strings.Replace(string(d), ":", "-", 1) }

// IsConfigMapFile reports whether oc or oc-mirror gives this name to a file with a digest's signatures.
func IsConfigMapFile(name string, d digest.Digest) bool {
	// oc shortens the digest to 16 hex digits.
	key := DigestKey(d)
	ocName := "signature-" + key[:min(len(key), len("sha256-")+16)]
	return sitefile.IsYAMLOrJSON(name) && (strings.HasPrefix(name, ocName) || strings.HasPrefix(name, "signature-configmap."))
}

// ConfigMaps is a store of the signatures in ConfigMaps' binaryData, whose keys start with the digest that is signed.
type ConfigMaps []binaryEntry

type binaryEntry struct{ key, base64 string }

// ReadConfigMaps returns a store of the ConfigMaps among objects. With an error, it holds those before the bad one.
func ReadConfigMaps(objects []sitefile.Value) (store ConfigMaps, err error) {
	for _, object := range objects {
		if !object.MayBeConfigMap() {
			continue
		}
		configMap, err := sitefile.Decode[struct {
			BinaryData map[string]string `json:"binaryData"`
		}](object)
		if err != nil {
			return store, object.InConfigMap(err)
		}
		for _, key := range slices.Sorted(maps.Keys(configMap.BinaryData)) {
			store = append(store, binaryEntry{key, configMap.BinaryData[key]})
		}
	}
	return store, nil
}

// Signatures returns a digest's signatures. With an error, they are those that could be decoded.
func (s ConfigMaps) Signatures(_ context.Context, d digest.Digest) (signatures [][]byte, err error) {
	prefix := DigestKey(d)
	for _, entry := range s {
		if !strings.HasPrefix(entry.key, prefix) {
			continue
		}
		if signature, decodeErr := base64.StdEncoding.DecodeString(entry.base64); decodeErr == nil {
			signatures = append(signatures, signature)
		} else {
			err = fmt.Errorf("%w: the value of %s is not base64", metadata.ErrInvalidContent, printable.Short(entry.key))
		}
	}
	return signatures, err
}

package signature

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/kubeobject"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/signature/internal/pgp"
)

// keyringPrefix starts the keys of the verification ConfigMap whose values are keyrings.
const keyringPrefix = "verifier-public-key-"

// isConfigMap allows for typed clients, which leave out the kind.
func isConfigMap(object kubeobject.Object) bool {
	return object.Kind == "ConfigMap" || object.Kind == ""
}

func inConfigMap(object kubeobject.Object, err error) error {
	return fmt.Errorf("ConfigMap %s: %w", printable.Quote(object.Metadata.Name), err)
}

// keyringsIn returns the keyrings of a verification ConfigMap, with the keys that read finds in each.
func keyringsIn(object kubeobject.Object, read func(packets []byte) (pgp.Keyring, error)) (keyrings []keyring, err error) {
	configMap, err := kubeobject.Decode[struct {
		Data map[string]json.RawMessage `json:"data"`
	}](object)
	if err != nil {
		return nil, inConfigMap(object, err)
	}
	for _, name := range slices.Sorted(maps.Keys(configMap.Data)) {
		if !strings.HasPrefix(name, keyringPrefix) {
			continue
		}
		ring := keyring{name: printable.Short(name)}
		packets, err := keyringPackets(configMap.Data[name])
		if err == nil {
			ring.keys, err = read(packets)
		}
		if err != nil {
			return nil, inConfigMap(object, fmt.Errorf("%s: %w", ring.name, err))
		}
		if keyrings = append(keyrings, ring); len(keyrings) > maxKeys {
			return nil, errTooManyKeys
		}
	}
	return keyrings, nil
}

func keyringPackets(value json.RawMessage) ([]byte, error) {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return nil, errors.New("it is not a string")
	}
	packets, _, err := splitArmor([]byte(text))
	return packets, err
}

// configMapStore holds the binaryData of ConfigMaps, whose keys start with the digest that is signed.
type configMapStore []binaryEntry

type binaryEntry struct{ key, base64 string }

func newConfigMapStore(objects []kubeobject.Object) (store configMapStore, err error) {
	for _, object := range objects {
		if !isConfigMap(object) {
			continue
		}
		configMap, err := kubeobject.Decode[struct {
			BinaryData map[string]string `json:"binaryData"`
		}](object)
		if err != nil {
			return nil, inConfigMap(object, err)
		}
		for _, key := range slices.Sorted(maps.Keys(configMap.BinaryData)) {
			store = append(store, binaryEntry{key, configMap.BinaryData[key]})
		}
	}
	return store, nil
}

func (s configMapStore) Signatures(_ context.Context, d digest.Digest) (signatures [][]byte, err error) {
	prefix := spell(d, "-")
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

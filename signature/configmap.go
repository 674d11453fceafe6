package signature

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/kubeobject"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/signature/internal/pgp"
)

// keyringPrefix starts the keys of the verification ConfigMap whose values are keyrings.
const keyringPrefix = "verifier-public-key-"

// keyringsIn returns the keyrings of a verification ConfigMap, with the keys that read finds in each.
func keyringsIn(object kubeobject.Object, read func(packets []byte) (pgp.Keyring, error)) (keyrings []keyring, err error) {
	configMap, err := kubeobject.Decode[struct {
		Data map[string]json.RawMessage `json:"data"`
	}](object)
	if err != nil {
		return nil, object.InConfigMap(err)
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
			return nil, object.InConfigMap(fmt.Errorf("%s: %w", ring.name, err))
		}
		keyrings = append(keyrings, ring)
		if len(keyrings) > maxKeys {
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

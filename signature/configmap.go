package signature

import (
	"errors"
	"fmt"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/signature/internal/pgp"
)

// keyringPrefix starts the keys of the verification ConfigMap whose values are keyrings.
const keyringPrefix = "verifier-public-key-"

// keyringsIn returns the keyrings of a verification ConfigMap, with the keys that read finds in each.
func keyringsIn(object sitefile.Value, read func(packets []byte) (pgp.Keyring, error)) (keyrings []keyring, err error) {
	data := object.Field("data")
	if data.IsSet() && !data.IsObject() {
		return nil, object.InConfigMap(errors.New("data has a value of the wrong type"))
	}
	for _, name := range data.Keys() {
		if !strings.HasPrefix(name, keyringPrefix) {
			continue
		}
		ring := keyring{name: printable.Short(name)}
		packets, err := keyringPackets(data.Field(name))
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

func keyringPackets(value sitefile.Value) ([]byte, error) {
	text := value.AsString()
	if text != value.Text() {
		return nil, errors.New("it is not a string")
	}
	packets, _, err := splitArmor([]byte(text))
	return packets, err
}

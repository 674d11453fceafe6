package pullsecret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/releasemeta/releasemeta/internal/userfile"
)

// MaxFileSize leaves room for a Secret manifest's base64, and for the copy in its annotations.
const MaxFileSize = 4 * MaxSize

// document is a Secret, a list of objects, or a pull secret that is YAML only by its comments.
type document struct {
	Kind       string                       `yaml:"kind"`
	Data       map[string]string            `yaml:"data"`
	StringData map[string]string            `yaml:"stringData"`
	Items      []document                   `yaml:"items"`
	Auths      map[string]map[string]string `yaml:"auths"`
}

// FromFile returns the pull secret in a file that is one, or that holds Secret manifests.
func FromFile(data []byte) ([]byte, error) {
	if len(data) > MaxFileSize {
		return nil, errTooLarge
	}
	data = userfile.TrimBOM(data)
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	_, notBare := decode(data)
	if notBare == nil {
		return data, nil
	}
	var secrets [][]byte
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var d document
		// The library's errors quote the input, so they are not passed on.
		if err := decoder.Decode(&d); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("it is no Secret manifest, and as a pull secret %w", notBare)
		}
		found, err := d.secrets()
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, found...)
	}
	if len(secrets) == 0 {
		return nil, fmt.Errorf("it holds no Secret with a .dockerconfigjson or a .dockercfg, and as a pull secret %w", notBare)
	}
	return Merge(secrets...)
}

func (d *document) secrets() ([][]byte, error) {
	var secrets [][]byte
	if d.Auths != nil {
		secret, err := json.Marshal(map[string]map[string]map[string]string{"auths": d.Auths})
		return append(secrets, secret), err
	}
	for _, key := range []string{".dockerconfigjson", ".dockercfg"} {
		if plain, ok := d.StringData[key]; ok && d.Kind == "Secret" {
			secrets = append(secrets, []byte(plain))
		} else if encoded, ok := d.Data[key]; ok && d.Kind == "Secret" {
			secret, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
			if err != nil {
				return nil, fmt.Errorf("the Secret's data[%q] is not base64", key)
			}
			secrets = append(secrets, secret)
		}
	}
	for i := range d.Items {
		found, err := d.Items[i].secrets()
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, found...)
	}
	return secrets, nil
}

package pullsecret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// document is a Secret, a list of objects, an install-config.yaml, or a pull secret that is YAML only by its comments.
type document struct {
	Kind       string                       `yaml:"kind"`
	Data       map[string]string            `yaml:"data"`
	StringData map[string]string            `yaml:"stringData"`
	PullSecret embeddedSecret               `yaml:"pullSecret"`
	Items      []document                   `yaml:"items"`
	Auths      map[string]map[string]string `yaml:"auths"`
}

// embeddedSecret is install-config's pullSecret: JSON in a string. Anything else of that name is ignored.
type embeddedSecret string

func (s *embeddedSecret) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.MappingNode && len(node.Content) > 0 && node.Content[0].Value == "auths" {
		return fmt.Errorf("line %d: put single quotes around the JSON of pullSecret", node.Line)
	}
	*s = embeddedSecret(node.Value)
	return nil
}

// FromFile returns the pull secret in a file that is one, or that holds Secret manifests or an
// install-config.yaml.
func FromFile(data []byte) ([]byte, error) {
	if len(data) > sitefile.MaxFileSize { // That leaves room for a Secret's base64, and for the copy in its annotations.
		return nil, errTooLarge
	}
	data = sitefile.Text(data)
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	_, notBare := decode(data)
	if notBare == nil {
		return data, nil
	}
	documents, err := sitefile.DecodeYAML[document](data, MaxSize)
	if err != nil && bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return nil, notBare
	} else if err != nil {
		return nil, fmt.Errorf("as a Secret manifest or an install-config it does not parse (%w), and as a pull secret %w", err, notBare)
	}
	secrets, err := (&document{Items: documents}).secrets()
	if err != nil {
		return nil, err
	}
	if len(secrets) == 0 {
		return nil, fmt.Errorf("it holds no Secret with a .dockerconfigjson or a .dockercfg, and no pullSecret, and as a pull secret %w", notBare)
	}
	return Merge(secrets...)
}

func (d *document) secrets() ([][]byte, error) {
	var secrets [][]byte
	if d.Auths != nil {
		secret, err := json.Marshal(map[string]map[string]map[string]string{"auths": d.Auths})
		return append(secrets, secret), err
	}
	if d.PullSecret != "" {
		if _, err := decode([]byte(d.PullSecret)); err != nil {
			return nil, fmt.Errorf("its pullSecret: %w", err)
		}
		secrets = append(secrets, []byte(d.PullSecret))
	}
	isSecret := d.Kind == "Secret" || d.Kind == "" // A list from the API has items without one.
	for _, key := range []string{".dockerconfigjson", ".dockercfg"} {
		if plain, ok := d.StringData[key]; ok && isSecret {
			secrets = append(secrets, []byte(plain))
		} else if encoded, ok := d.Data[key]; ok && isSecret {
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

package registryclient

import (
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
)

// MergePullSecrets returns one pull secret with every login of the given ones. Where several have
// a login under the same key, all are kept, and tried in the order given. The same secrets always
// give the same bytes, so the result is cached as well as any other.
func MergePullSecrets(secrets ...[]byte) ([]byte, error) {
	merged, err := pullsecret.Merge(secrets...)
	if err != nil {
		return nil, &metadata.Error{Err: metadata.ErrInvalidPullSecret, Detail: err.Error()}
	}
	return merged, nil
}

// ParsePullSecretFile returns the pull secret in the content of a file that people keep one in: the JSON
// itself, Secret manifests in YAML or JSON, or an install-config.yaml.
func ParsePullSecretFile(content []byte) ([]byte, error) {
	secret, err := pullsecret.FromFile(content)
	if err != nil {
		return nil, &metadata.Error{Err: metadata.ErrInvalidPullSecret, Detail: err.Error()}
	}
	return secret, nil
}

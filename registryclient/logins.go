package registryclient

import (
	"context"
	"errors"

	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// Login is one way to log in to a registry. The zero value is none.
type Login struct {
	// Username and Password go to the registry or its token service.
	Username, Password string
	// IdentityToken is an OAuth 2 refresh token, for the token service.
	IdentityToken string
	// RegistryToken is sent to the registry as the bearer token.
	RegistryToken string
}

// WithLoginFunc asks login for a repository that the caller's pull secret does not open, as a
// cloud's workload identity needs. It returns the zero Login for a host that it does not know.
// It has a minute, and its answer is kept for five minutes, or until it is refused. If it fails and
// the image is not public, the look-up fails with [metadata.ErrUnavailable], which does not quote
// the error.
//
// These are ambient credentials: every caller of the client has them, whatever its pull secret. Do
// not use it on a client that serves tenants who must not have it.
func WithLoginFunc(login func(ctx context.Context, host, repository string) (Login, error)) Option {
	return func(c *config) error {
		if login == nil {
			return errors.New("the login function is nil")
		}
		c.ambient = append(c.ambient, func(ctx context.Context, host, repository string) ([]pullsecret.Login, error) {
			found, err := login(ctx, host, repository)
			if err != nil {
				return nil, &failure.Error{Class: metadata.ErrUnavailable, Text: "the login function failed", Transient: ctx.Err() == nil, Underlying: err}
			}
			if found == (Login{}) {
				return nil, nil
			}
			return []pullsecret.Login{pullsecret.Login(found)}, nil
		})
		return nil
	}
}

// WithLocalLogins uses the logins of the user who runs the program, for a repository that the
// caller's pull secret does not open. It reads $REGISTRY_AUTH_FILE if that is set, and otherwise
// podman's auth.json, Docker's config.json and ~/.dockercfg, and it runs the credential helpers
// that they name.
//
// These are ambient credentials: every caller of the client has them, whatever its pull secret. It
// suits a CLI, not an operator with tenants.
func WithLocalLogins() Option {
	return func(c *config) error {
		c.ambient = append(c.ambient, func(ctx context.Context, host, repository string) ([]pullsecret.Login, error) {
			logins, err := pullsecret.LocalLogins(ctx, host, repository)
			if err != nil {
				return nil, &failure.Error{Class: metadata.ErrUnauthorized, Cause: errclass.ErrUnreadableLogins, Text: "it wants a login, and " + err.Error()}
			}
			if len(logins) > 0 {
				batch.From(ctx).RecordFallback(host, batch.LocalLogin)
			}
			return logins, nil
		})
		return nil
	}
}

// MergePullSecrets returns one pull secret with every login of the given ones. Where several have
// a login under the same key, all are kept, and tried in the order given. The same secrets always
// give the same bytes, so the result is cached as well as any other.
//
// If a secret does not parse, the error comes with the logins of the others, so it may be taken as a warning.
func MergePullSecrets(secrets ...[]byte) ([]byte, error) {
	merged, err := pullsecret.Merge(secrets...)
	if err != nil {
		return merged, &metadata.Error{Err: metadata.ErrInvalidPullSecret, Detail: err.Error()}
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

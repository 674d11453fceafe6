package ggcr

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/registryclient"
)

// WithKeychain makes a client ask a keychain, such as a cloud provider's, for the logins that a caller's pull
// secret lacks. As with [registryclient.WithLoginFunc], these are ambient credentials: every caller of the client
// gets them.
func WithKeychain(keychain authn.Keychain) registryclient.Option {
	if keychain == nil {
		return registryclient.WithLoginFunc(nil) // New then fails.
	}
	return registryclient.WithLoginFunc(func(ctx context.Context, host, repository string) (registryclient.Login, error) {
		if host == address.DockerHub {
			host = name.DefaultRegistry
		}
		authenticator, err := authn.Resolve(ctx, keychain, resource{host, repository})
		if err != nil {
			return registryclient.Login{}, err
		}
		config, err := authn.Authorization(ctx, authenticator)
		if err != nil {
			return registryclient.Login{}, err
		}
		return loginOf(config)
	})
}

func loginOf(config *authn.AuthConfig) (registryclient.Login, error) {
	login := registryclient.Login{Username: config.Username, Password: config.Password, IdentityToken: config.IdentityToken, RegistryToken: config.RegistryToken}
	if config.Auth == "" {
		return login, nil
	}
	pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(config.Auth, "="))
	if err != nil {
		return registryclient.Login{}, errors.New("the keychain's auth is not base64")
	}
	login.Username, login.Password, _ = strings.Cut(string(pair), ":")
	return login, nil
}

// resource implements [authn.Resource].
type resource struct{ host, repository string }

func (r resource) String() string { return r.host + "/" + r.repository }

func (r resource) RegistryStr() string { return r.host }

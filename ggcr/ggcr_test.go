package ggcr_test

import (
	"encoding/json"
	"errors"
	"io"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/ggcr"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

// Every host here is only a value, for a transport in memory.
const app = "cloud.example/team/app:v1"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

type keychainFunc func(authn.Resource) (authn.Authenticator, error)

func (f keychainFunc) Resolve(r authn.Resource) (authn.Authenticator, error) { return f(r) }

func loginIn(pullSecret []byte) (login authn.AuthConfig) {
	var file struct{ Auths map[string]authn.AuthConfig }
	must(0, json.Unmarshal(pullSecret, &file))
	for _, login = range file.Auths {
		break
	}
	return login
}

func TestAnImageIsValidInEitherFormat(t *testing.T) {
	for _, docker := range []bool{false, true} {
		g, site := NewWithT(t), fake.NewRegistry()
		site.AddRelease(app, fake.Release{Version: "4.18.3"})
		if !docker {
			site.AddIndex(app, fake.Image{Files: map[string]string{"a": "b"}})
		}
		found := must(site.Client().GetMetadata(t.Context(), app, nil))
		image := must(ggcr.Image(t.Context(), found))
		site.TakeRequests()
		g.Expect(image.Digest()).To(HaveField("String()", string(found.Manifest.Descriptor.Digest)))
		layer := must(image.Layers())[0]
		g.Expect(layer.DiffID()).To(HaveField("String()", string(found.Config.RootFS.DiffIDs[0])))
		g.Expect(site.Requests()).To(BeEmpty(), "nothing is downloaded until it is read")
		g.Expect(validate.Image(image)).To(Succeed())
		g.Expect(io.ReadAll(must(must(image.LayerByDigest(must(image.ConfigName()))).Compressed()))).To(Equal(found.RawConfig))
		g.Expect(errorOf(image.LayerByDigest(v1.Hash{Algorithm: "sha256", Hex: "00"}))).To(MatchError(metadata.ErrNotFound))

		site.Fail("cloud.example", fake.CorruptBody())
		g.Expect(errorOf(io.ReadAll(must(layer.Compressed())))).To(MatchError(metadata.ErrInvalidContent))
	}
	NewWithT(t).Expect(errorOf(ggcr.Image(t.Context(), &metadata.Image{}))).To(MatchError(ContainSubstring("GetMetadata")))
}

func TestAKeychain(t *testing.T) {
	site := fake.NewRegistry()
	site.AddImage(app, fake.Image{})
	site.AddImage("tool:v1", fake.Image{})
	site.RequireLogin("docker.io")
	login := loginIn(site.RequireLogin("cloud.example"))
	for name, test := range map[string]struct {
		authenticator authn.Authenticator
		err, want     error
	}{
		"has a user and a password": {&authn.Basic{Username: login.Username, Password: login.Password}, nil, nil},
		"has only their base64":     {authn.FromConfig(authn.AuthConfig{Auth: login.Auth}), nil, nil},
		"has no login":              {authn.Anonymous, nil, metadata.ErrUnauthorized},
		"fails":                     {nil, errors.New("s3cr3t"), metadata.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			keychain := keychainFunc(func(authn.Resource) (authn.Authenticator, error) { return test.authenticator, test.err })
			_, err := site.Client(ggcr.WithKeychain(keychain), registryclient.WithTries(1)).ImageMetadata(t.Context(), app, nil)
			if test.want == nil {
				NewWithT(t).Expect(err).To(Succeed())
			} else {
				NewWithT(t).Expect(err).To(And(MatchError(test.want), Not(MatchError(ContainSubstring("s3cr3t")))))
			}
		})
	}

	t.Run("is asked for Docker Hub under the name that keychains know", func(t *testing.T) {
		var asked []string
		keychain := keychainFunc(func(r authn.Resource) (authn.Authenticator, error) {
			asked = append(asked, r.RegistryStr(), r.String())
			return authn.Anonymous, nil
		})
		_, _ = site.Client(ggcr.WithKeychain(keychain)).ImageMetadata(t.Context(), "tool:v1", nil)
		NewWithT(t).Expect(asked).To(Equal([]string{"index.docker.io", "index.docker.io/library/tool"}))
		NewWithT(t).Expect(errorOf(registryclient.New(ggcr.WithKeychain(nil)))).To(HaveOccurred())
	})
}

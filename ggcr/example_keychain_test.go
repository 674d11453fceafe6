package ggcr_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/ggcr"
	"github.com/releasemeta/releasemeta/registryclient"
)

// cloudKeychain stands in for a cloud's keychain, such as google.Keychain.
type cloudKeychain struct {
	Auths map[string]authn.AuthConfig
}

func (k cloudKeychain) Resolve(image authn.Resource) (authn.Authenticator, error) {
	return authn.FromConfig(k.Auths[image.RegistryStr()]), nil
}

func ExampleWithKeychain() {
	site := fake.NewRegistry()
	site.AddImage("cloud.example/team/app:v1", fake.Image{})
	var keychain cloudKeychain
	if err := json.Unmarshal(site.RequireLogin("cloud.example"), &keychain); err != nil {
		log.Fatal(err)
	}

	client, err := registryclient.New(ggcr.WithKeychain(keychain), registryclient.WithTransport(site.Transport()))
	if err != nil {
		log.Fatal(err)
	}
	config, err := client.ImageMetadata(context.Background(), "cloud.example/team/app:v1", nil)
	fmt.Println(config.Architecture, err)
	// Output: amd64 <nil>
}

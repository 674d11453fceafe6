package registryclient_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

// A program makes one client, with the site's rules and CA, and keeps it.
func ExampleNew() {
	rules, err := mirror.Load("cluster-resources")
	if err != nil {
		log.Fatal(err)
	}
	set, err := mirror.New(rules...)
	if err != nil {
		log.Fatal(err)
	}
	ca, err := os.ReadFile("mirror-ca.pem")
	if err != nil {
		log.Fatal(err)
	}
	client, err := registryclient.New(registryclient.WithMirrors(set), registryclient.WithCABundle(ca))
	if err != nil {
		log.Fatal(err)
	}
	defer client.CloseIdleConnections()
}

func ExampleClient_ForMirrors() {
	registry := fake.NewRegistry()
	registry.AddImage("tenant-mirror.example/app:v1", fake.Image{})
	shared := registry.Client()

	tenantRules, err := mirror.New(mirror.Rule{Source: "quay.io/team", Mirrors: []mirror.Mirror{{Location: "tenant-mirror.example"}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(shared.ForMirrors(tenantRules).GetOverride(context.Background(), "quay.io/team/app:v1", nil))
	// Output: tenant-mirror.example/app:v1 <nil>
}

func ExampleClient_SetTrust() {
	client := fake.NewRegistry().Client()

	additionalTrustedCA := map[string]string{"mirror.lab..5000": "not yet a certificate"} // A ConfigMap's Data.
	if err := client.SetTrust(registryclient.Trust{HostCABundles: additionalTrustedCA}); err != nil {
		fmt.Println("keeping the old trust:", err)
	}
	// Output: keeping the old trust: CA bundle for "mirror.lab..5000": it holds no PEM certificate
}

func ExampleExtractImageFiles() {
	registry := fake.NewRegistry()
	registry.AddImage("registry.example/app:v1", fake.Image{Files: map[string]string{"etc/os-release": "ID=example"}})

	ctx := context.Background()
	image, err := registry.Client().GetMetadata(ctx, "registry.example/app:v1", nil)
	if err != nil {
		log.Fatal(err)
	}
	files, err := registryclient.ExtractImageFiles(ctx, image, "/etc/os-release")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(files["/etc/os-release"]))
	// Output: ID=example
}

func ExampleWithObserver() {
	registry := fake.NewRegistry()
	registry.AddImage("registry.example/app:v1", fake.Image{})
	client := registry.Client(registryclient.WithObserver(registryclient.Observer{
		Lookup: func(_ context.Context, event registryclient.LookupEvent) {
			fmt.Println(event.Operation, event.Host, event.Cache)
		},
	}))

	for range 2 {
		if _, _, err := client.GetDigest(context.Background(), "registry.example/app:v1", nil); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// GetDigest registry.example miss
	// GetDigest registry.example hit
}

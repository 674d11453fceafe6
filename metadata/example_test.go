package metadata_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

func ExampleParseReference() {
	ref, err := metadata.ParseReference("[fd00:1::5]:5000/ocp/release:4.18.3-multi")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ref.Registry, ref.Repository, ref.Tag)
	// Output: [fd00:1::5]:5000 ocp/release 4.18.3-multi
}

func ExamplePin() {
	registry := fake.NewRegistry()
	registry.AddIndex("registry.example/app:v1", fake.Image{Platform: "linux/amd64"}, fake.Image{Platform: "linux/arm64"})

	platform, err := metadata.ParsePlatform("x86_64")
	if err != nil {
		log.Fatal(err)
	}
	pinned, err := metadata.Pin(context.Background(), registry.Client(), "registry.example/app:v1", nil, metadata.ForPlatform(platform))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pinned)
	// Output: registry.example/app@sha256:1ea93098871b033ae343d9a226f7485dd7c2d60506ff2a24045647bb201859b6
}

func ExamplePlatforms() {
	registry := fake.NewRegistry()
	registry.AddIndex("registry.example/app:v1", fake.Image{Platform: "linux/amd64"}, fake.Image{Platform: "linux/arm64"})

	platforms, err := metadata.Platforms(context.Background(), registry.Client(), "registry.example/app:v1", nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, platform := range platforms {
		fmt.Println(platform.Architecture)
	}
	// Output:
	// amd64
	// arm64
}

// A reconciler turns an error into a condition, and into the time to come back.
func ExampleError() {
	registry := fake.NewRegistry()
	registry.Fail("registry.example", fake.RateLimit(time.Minute))

	_, err := registry.Client().GetManifest(context.Background(), "registry.example/app:v1", nil)
	fmt.Println("reason:", metadata.Reason(err))
	fmt.Println("message:", err)
	if failed, ok := errors.AsType[*metadata.Error](err); ok && metadata.Retryable(err) {
		fmt.Println("requeue after:", failed.RetryAfter)
	}
	// Output:
	// reason: RateLimited
	// message: registry.example/app:v1: rate limited: registry.example/app: 429 Too Many Requests
	// requeue after: 1m0s
}

package kube_test

import (
	"context"
	"log"

	"k8s.io/client-go/rest"

	"github.com/releasemeta/releasemeta/kube"
	"github.com/releasemeta/releasemeta/registryclient"
)

func Example() {
	ctx := context.Background()
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	client, err := registryclient.New()
	if err != nil {
		log.Fatal(err)
	}

	follower, err := kube.New(config, client, kube.Options{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Print(follower.Start(ctx)) }() // Or give it to a controller-runtime manager.
	if err := follower.Wait(ctx); err != nil {
		log.Fatal(err)
	}
}

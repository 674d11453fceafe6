package signature_test

import (
	"context"
	"fmt"
	"log"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/signature"
)

func ExampleVerify() {
	ctx, image := context.Background(), "registry.example/team/app:v1"
	registry, signer := fake.NewRegistry(), fake.NewSigner("vendor")
	registry.AddImage(image, fake.Image{})

	keys, err := signature.ParseKeys(signer.PEMKey())
	if err != nil {
		log.Fatal(err)
	}
	_, err = signature.Verify(ctx, registry.Client(), image, nil, signature.Options{Keys: keys})
	fmt.Println(metadata.Reason(err))

	registry.AddSignatures(image, signer)
	result, err := signature.Verify(ctx, registry.Client(), image, nil, signature.Options{Keys: keys})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Signatures[0].Kind, result.Signatures[0].Identity)
	// Output:
	// Unsigned
	// sigstore registry.example/team/app:v1
}

// An operator passes the ConfigMaps that it has listed in openshift-config-managed.
func ExampleObjectStore() {
	ctx, image := context.Background(), "registry.example/ocp/release:4.18.3-x86_64"
	registry, signer := fake.NewRegistry(), fake.NewSigner("vendor")
	d := registry.AddRelease(image, fake.Release{Version: "4.18.3"})
	provider, armoredKey := registry.Client(), signer.OpenPGPKey()
	type configMap struct { // It stands in for corev1.ConfigMap.
		BinaryData map[string][]byte `json:"binaryData"`
	}
	configMaps := []configMap{{map[string][]byte{"sha256-" + d.Encoded() + "-1": signer.OpenPGPSignature(image, d)}}}

	keys, err := signature.ParseKeys(armoredKey)
	if err != nil {
		log.Fatal(err)
	}
	store, err := signature.ObjectStore(configMaps...)
	if err != nil {
		log.Fatal(err)
	}
	result, err := signature.Verify(ctx, provider, image, nil, signature.Options{Keys: keys, Stores: []signature.Store{store}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Signatures[0].Identity, "is signed by", result.Signatures[0].Key)
	// Output: registry.example/ocp/release:4.18.3-x86_64 is signed by E51566B581C789F7EBD794D58E5F60771E09C627
}

package mirror_test

import (
	"fmt"
	"log"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

func Example() {
	rules, err := mirror.Parse([]byte(`
apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
spec:
  imageDigestMirrors:
  - source: quay.io/openshift-release-dev/ocp-release
    mirrors: [mirror.lab:5000/openshift/release-images]
`))
	if err != nil {
		log.Fatal(err)
	}
	set, err := mirror.New(rules...)
	if err != nil {
		log.Fatal(err)
	}

	tag := metadata.Reference{Registry: "quay.io", Repository: "openshift-release-dev/ocp-release", Tag: "4.18.3-multi"}
	fmt.Println(set.Candidates(tag))
	fmt.Println(set.Explain(tag).Omitted[0].Reason)
	fmt.Println(set.WithTags().Candidates(tag))
	// Output:
	// [quay.io/openshift-release-dev/ocp-release:4.18.3-multi]
	// DigestsOnly
	// [mirror.lab:5000/openshift/release-images:4.18.3-multi quay.io/openshift-release-dev/ocp-release:4.18.3-multi]
}

func ExampleFromObjects() {
	// What a client lists, typed or unstructured. Its kind may be missing.
	listed := map[string]any{"spec": map[string]any{"imageTagMirrors": []any{
		map[string]any{"source": "registry.redhat.io", "mirrors": []any{"mirror.lab:5000/redhat"}},
	}}}
	rules, err := mirror.FromObjects(listed)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rules[0].Source, rules[0].Mirrors[0].Location, rules[0].Mirrors[0].Mode == mirror.TagsOnly)
	// Output: registry.redhat.io mirror.lab:5000/redhat true
}

func ExampleSet_ImageOverrides() {
	rules, err := mirror.ParseImageOverrides("quay.io=near.lab,quay.io=far.lab")
	if err != nil {
		log.Fatal(err)
	}
	set, err := mirror.New(rules...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("OPENSHIFT_IMG_OVERRIDES=" + set.ImageOverrides())
	// Output: OPENSHIFT_IMG_OVERRIDES=quay.io=near.lab,quay.io=far.lab
}

func ExampleSet_Rewrite() {
	rules, err := mirror.ParseRegistryOverrides("quay.io/openshift=registry.lab/openshift")
	if err != nil {
		log.Fatal(err)
	}
	set, err := mirror.New(rules...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(set.Rewrite("quay.io/openshift/origin-cli:4.18"))
	// Output: registry.lab/openshift/origin-cli:4.18 <nil>
}

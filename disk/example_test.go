package disk_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/release"
)

func ExampleOpen() {
	drive := driveThatLacksATar()
	defer os.RemoveAll(drive)

	images, err := disk.Open(drive)
	if err != nil {
		log.Print(err)
		return
	}
	defer images.Close()

	// With no mirror rules, each image is looked for under the name that the payload gives it.
	report, err := release.Check(context.Background(), images, nil, "quay.io/openshift-release-dev/ocp-release:4.18.3-x86_64", nil, release.CheckOptions{Deep: true})
	if err != nil {
		log.Print(err)
		return
	}
	for _, component := range report.Components {
		fmt.Println(component.Name, "is", component.Status)
	}
	fmt.Println("warnings:", len(images.Warnings()))
	// Output:
	// cli is missing
	// hyperkube is present
	// warnings: 1
}

// driveThatLacksATar returns a directory with the first and the third of an archive's tars.
func driveThatLacksATar() string {
	images := newRelease()
	return split(asArchive(images...), images[1].layer).without("mirror_000002.tar").writeTo(must(os.MkdirTemp("", "drive")))
}

package disk_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/release"
)

// This program checks the release on the drive that its argument names.
func ExampleOpen() {
	drive := os.Args[1]
	images, err := disk.Open(drive)
	if err != nil {
		log.Print(err)
		return
	}
	defer images.Close()

	// With no mirror rules, each image is looked for under the name that the payload gives it.
	report, err := release.Check(context.Background(), images, nil, release.Repository+":4.18.3-x86_64", nil, release.CheckOptions{Deep: true})
	if err != nil {
		log.Print(err)
		return
	}
	for _, component := range report.Components {
		fmt.Println(component.Name, "is", component.Status)
	}
	fmt.Println("warnings:", len(images.Warnings()))
}

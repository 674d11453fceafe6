package disk_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/releasemeta/releasemeta/disk"
)

// This program checks the whole of the drive that its argument names.
func ExampleProvider_Check() {
	drive := os.Args[1]
	images, err := disk.Open(drive)
	if err != nil {
		log.Print(err)
		return
	}
	defer images.Close()

	report, err := images.Check(context.Background(), disk.CheckOptions{Deep: true})
	if err != nil {
		log.Print(err)
		return
	}
	for _, release := range report.Releases {
		fmt.Println(release.Version, "is", release.Status)
	}
	for _, fault := range report.Faults {
		fmt.Println(fault.Text)
	}
	fmt.Println("The drive is", report.Status(), report.Advice)
}

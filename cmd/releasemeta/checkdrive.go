package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/release"
)

type driveJSON struct {
	verdictJSON
	Size        int64              `json:"size"`
	Releases    []driveReleaseJSON `json:"releases"`
	Catalogs    []driveCatalogJSON `json:"catalogs"`
	Images      []driveImageJSON   `json:"images"`
	Faults      []driveFaultJSON   `json:"faults"`
	Advice      []string           `json:"advice"`
	SentEarlier int                `json:"sentEarlier"`
	PassedOver  []string           `json:"passedOver"`
}

type driveReleaseJSON struct {
	Version       string        `json:"version"`
	Tag           string        `json:"tag"`
	Digest        digest.Digest `json:"digest"`
	Architectures []string      `json:"architectures"`
	Signed        bool          `json:"signed"`
	Status        disk.Status   `json:"status"`
}

type driveCatalogJSON struct {
	Image    string        `json:"image"`
	Digest   digest.Digest `json:"digest,omitempty"`
	Packages []string      `json:"packages"`
	Bundles  int           `json:"bundles"`
	Status   disk.Status   `json:"status"`
}

type driveImageJSON struct {
	imageJSON
	Kind        disk.Kind `json:"kind"`
	SentEarlier bool      `json:"sentEarlier"`
}

type driveFaultJSON struct {
	Status disk.Status `json:"status"`
	Text   string      `json:"message"`
}

func (a *app) checkDrive(ctx context.Context, flags checkFlags) error {
	if len(a.flags.platforms) > 0 {
		return badInput("--platform is for named images: a drive's own configuration says which platforms it must have")
	}
	if err := a.flags.checkRepairList(flags.repairList, nil); err != nil {
		return err
	}
	bar := a.newProgress("Checking", true)
	found, err := a.disk.Check(ctx, disk.CheckOptions{Deep: flags.deep, Progress: bar.set})
	bar.clear()
	if err != nil {
		return fmt.Errorf("the check was cut short: %w", err)
	}
	return cmp.Or(printResult(a, driveToJSON(found), describeDrive(found, flags.deep)), exitFor(release.Status(found.Status())))
}

// asImageReport lets a drive's images be shown as those of the other checks are.
func asImageReport(image disk.Image) release.ImageReport {
	report := release.ImageReport{Name: image.Name, Image: image.Image, Status: release.Status(image.Status), Location: image.Location}
	for _, p := range image.Problems {
		report.Problems = append(report.Problems, release.Problem(p))
	}
	return report
}

func driveToJSON(found *disk.Report) driveJSON {
	out := driveJSON{
		verdictJSON: verdictJSON{release.Status(found.Status()), []string{}, orEmpty(found.Warnings)},
		Releases:    []driveReleaseJSON{}, Catalogs: []driveCatalogJSON{}, Images: []driveImageJSON{}, Faults: []driveFaultJSON{},
		Size: found.Size, Advice: orEmpty(found.Advice), SentEarlier: found.SentEarlier, PassedOver: orEmpty(found.PassedOver),
	}
	for _, r := range found.Releases {
		r.Architectures = orEmpty(r.Architectures)
		out.Releases = append(out.Releases, driveReleaseJSON(r))
	}
	for _, c := range found.Catalogs {
		c.Packages = orEmpty(c.Packages)
		out.Catalogs = append(out.Catalogs, driveCatalogJSON(c))
	}
	for _, image := range found.Images {
		out.Images = append(out.Images, driveImageJSON{imageToJSON(asImageReport(image)), image.Kind, image.SentEarlier})
	}
	for _, f := range found.Faults {
		out.Faults = append(out.Faults, driveFaultJSON(f))
	}
	return out
}

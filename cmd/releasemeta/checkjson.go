package main

import (
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// verdictJSON has the keys that both checks have.
type verdictJSON struct {
	Status    release.Status `json:"status"`
	Platforms []string       `json:"platforms"`
	Warnings  []string       `json:"warnings"`
}

type releaseCheckJSON struct {
	verdictJSON
	Version      string        `json:"version"`
	Digest       digest.Digest `json:"digest"`
	Release      imageJSON     `json:"release"`
	Components   []imageJSON   `json:"components"`
	PayloadError string        `json:"payloadError,omitempty"`
}

type imagesCheckJSON struct {
	verdictJSON
	Images []imageJSON `json:"images"`
}

type imageJSON struct {
	Name     string         `json:"name,omitempty"`
	Image    string         `json:"image"`
	Status   release.Status `json:"status"`
	Location string         `json:"location,omitempty"`
	Problems []problemJSON  `json:"problems"`
}

type problemJSON struct {
	Location string `json:"location,omitempty"`
	Part     string `json:"part"`
	Missing  bool   `json:"missing"`
	Corrupt  bool   `json:"corrupt,omitempty"`
	Reason   string `json:"reason"`
	Error    string `json:"error"`
}

func imagesToJSON(found *release.Report) imagesCheckJSON {
	out := imagesCheckJSON{verdictJSON{found.Status(), platformNames(found), orEmpty(found.Warnings)}, []imageJSON{}}
	for _, component := range found.Components {
		out.Images = append(out.Images, imageToJSON(component))
	}
	return out
}

func (a *app) printCheckJSON(found *release.Report) error {
	common := imagesToJSON(found)
	if !isOfRelease(found) {
		return printJSON(a.stdout, common)
	}
	out := releaseCheckJSON{verdictJSON: common.verdictJSON, Version: found.Version, Digest: found.Digest, Release: imageToJSON(found.Release), Components: common.Images}
	if found.PayloadErr != nil {
		out.PayloadError = describeError(found.PayloadErr)
	}
	return printJSON(a.stdout, out)
}

func imageToJSON(image release.ImageReport) imageJSON {
	out := imageJSON{image.Name, image.Image, image.Status, image.Location.String(), []problemJSON{}}
	for _, p := range image.Problems {
		out.Problems = append(out.Problems, problemJSON{p.Location.String(), p.Part, p.Missing(), p.Corrupt(), metadata.Reason(p.Err), describeCause(p.Err)})
	}
	return out
}

package release

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	maxImageListSize = 16 << 20
	maxListedImages  = 50_000
)

// ImageList is the images in a file, for [CheckImages].
type ImageList struct {
	// Images are valid references, in the file's order.
	Images []string
	// Warnings name the lines that were left out, or that could be read in two ways. They are safe to print.
	Warnings []string
}

// LoadImageList is [ParseImageList] for a file.
func LoadImageList(path string) (*ImageList, error) {
	return sitefile.Load(path, maxImageListSize, ParseImageList)
}

// ParseImageList reads a name on each line, or a mapping as oc and oc-mirror have it: SOURCE=DESTINATION, or the same
// with a space. The source is what nodes ask for, unless it is oc-mirror's cache (docker://localhost:PORT): then the
// destination is taken. A # starts a comment, and a name may start with docker://. It is an error if there is no
// name, or more than 50,000 or 16 MiB.
func ParseImageList(data []byte) (*ImageList, error) {
	if len(data) > maxImageListSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxImageListSize>>20)
	}
	var skipped, spaced []string
	list, number := &ImageList{}, 0
	for line := range strings.Lines(string(sitefile.Text(data))) {
		number++
		if strings.ContainsAny(strings.TrimSpace(line), "\r\x00") {
			return nil, fmt.Errorf("line %d: want UTF-8 text, with lines that end in LF or CRLF", number)
		}
		line, _, _ = strings.Cut(line, "#")
		source, destination, hasEquals := strings.Cut(line, "=")
		if words := strings.Fields(line); len(words) == 0 {
			continue
		} else if len(words) == 2 && !hasEquals {
			source, destination, spaced = words[0], words[1], append(spaced, fmt.Sprint("line ", number))
		}
		// Otherwise an image after the first on a line would go unchecked.
		if strings.Contains(destination, "=") || len(strings.Fields(source)) > 1 || len(strings.Fields(destination)) > 1 {
			return nil, fmt.Errorf("line %d: want one image, or one SOURCE=DESTINATION", number)
		}
		image, isPulled := nameToCheck(strings.TrimSpace(source), strings.TrimSpace(destination))
		if !isPulled {
			skipped = append(skipped, fmt.Sprint("line ", number))
			continue
		}
		if _, err := metadata.ParseReference(image); err != nil {
			// The line is not quoted, since the wrong file may have been given, and hold a secret.
			return nil, fmt.Errorf("line %d is not an image's name, such as registry.example/app:v1", number)
		}
		list.Images = append(list.Images, image)
		if len(list.Images) > maxListedImages {
			return nil, fmt.Errorf("it names more than the limit of %d images", maxListedImages)
		}
	}
	if len(list.Images) == 0 {
		return nil, errors.New("it names no image")
	}
	if len(skipped) > 0 {
		list.Warnings = append(list.Warnings, "sources on disk or in oc-mirror's cache, which no rule covers, were not checked: "+printable.Some(skipped))
	}
	if len(spaced) > 0 {
		list.Warnings = append(list.Warnings, "two names on a line were read as a source and its destination, and only one was checked: "+printable.Some(spaced))
	}
	return list, nil
}

// cacheHost matches oc-mirror's own registry, which runs only while oc-mirror does.
var cacheHost = regexp.MustCompile(`^docker://localhost:\d+/`)

// nameToCheck returns the side of a mapping that a node may pull, if there is one. destination may be empty.
func nameToCheck(source, destination string) (name string, isPulled bool) {
	switch cache := cacheHost.FindString(source); {
	case destination == "":
	case strings.HasPrefix(source, "oci://"), strings.HasPrefix(source, "file://"):
		return "", false
	case cache != "":
		return strings.TrimPrefix(destination, "docker://"), !strings.HasPrefix(destination, cache)
	}
	return strings.TrimPrefix(source, "docker://"), true
}

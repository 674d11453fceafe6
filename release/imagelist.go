package release

import (
	"errors"
	"fmt"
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
	// Warnings name the lines that were left out. They are safe to print.
	Warnings []string
}

// LoadImageList is [ParseImageList] for a file.
func LoadImageList(path string) (*ImageList, error) {
	return sitefile.Load(path, maxImageListSize, ParseImageList)
}

// ParseImageList reads a name on each line, or the sources of the SOURCE=DESTINATION lines in oc-mirror's
// mapping.txt. A # starts a comment, and a name may start with docker://. It is an error if there is no name, or
// more than 50,000 or 16 MiB.
func ParseImageList(data []byte) (*ImageList, error) {
	if len(data) > maxImageListSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxImageListSize>>20)
	}
	var onDisk []string
	list, number := &ImageList{}, 0
	for line := range strings.Lines(string(sitefile.Text(data))) {
		number++
		if strings.ContainsAny(strings.TrimSpace(line), "\r\x00") {
			return nil, fmt.Errorf("line %d: want UTF-8 text, with lines that end in LF or CRLF", number)
		}
		line, _, _ = strings.Cut(line, "#")
		source, destination, _ := strings.Cut(strings.TrimSpace(line), "=")
		if source == "" && destination == "" {
			continue
		}
		// Otherwise an image after the first on a line would go unchecked.
		if strings.Contains(destination, "=") || len(strings.Fields(source)) > 1 || len(strings.Fields(destination)) > 1 {
			return nil, fmt.Errorf("line %d: want one image, or one SOURCE=DESTINATION", number)
		}
		if destination != "" && (strings.HasPrefix(source, "oci://") || strings.HasPrefix(source, "file://")) {
			onDisk = append(onDisk, fmt.Sprint("line ", number))
			continue
		}
		image := strings.TrimPrefix(strings.TrimSpace(source), "docker://")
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
	if len(onDisk) > 0 {
		list.Warnings = []string{"sources on disk, which no rule covers, were not checked: " + printable.Some(onDisk)}
	}
	return list, nil
}

package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	maxImageListSize = 16 << 20
	maxListedImages  = 50_000
)

// imageList is a file's images. local has the lines whose source is on disk, such as an OCI catalog.
type imageList struct{ images, local []string }

func readImageList(path string) (*imageList, error) {
	data, err := sitefile.Read(path, maxImageListSize)
	if err != nil {
		return nil, err
	}
	list, err := parseImageList(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return list, nil
}

// parseImageList reads a name on each line, or the sources of a mapping.txt's SOURCE=DESTINATION lines.
// A # starts a comment.
func parseImageList(data []byte) (*imageList, error) {
	if len(data) > maxImageListSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxImageListSize>>20)
	}
	list, number := &imageList{}, 0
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
			list.local = append(list.local, fmt.Sprint("line ", number))
			continue
		}
		image, err := imageName(strings.TrimSpace(source))
		if err != nil {
			// The line is not quoted, since the wrong file may have been given, and hold a secret.
			return nil, fmt.Errorf("line %d is not an image's name, such as registry.example/app:v1", number)
		}
		list.images = append(list.images, image)
		if len(list.images) > maxListedImages {
			return nil, fmt.Errorf("it names more than the limit of %d images", maxListedImages)
		}
	}
	if len(list.images) == 0 {
		return nil, errors.New("it names no image")
	}
	return list, nil
}

// imageName returns a valid reference, without the docker:// that skopeo and oc-mirror put before one.
func imageName(text string) (string, error) {
	name := strings.TrimPrefix(text, "docker://")
	_, err := metadata.ParseReference(name)
	return name, err
}

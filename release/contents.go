package release

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// contents is a parsed payload. It is immutable, and shared by every Release with its digest.
type contents struct {
	files      map[string][]byte
	version    string
	components []payload.Tag // By name.
	versions   map[string]payload.Version
	metadata   payload.Metadata
	bootImages payload.BootImages
	warnings   []string
}

func parseContents(files map[string][]byte) (*contents, error) {
	references, err := payload.ParseReferences(files[payload.ReferencesPath])
	if err != nil {
		return nil, err
	}
	c := &contents{files: files}
	c.versions, c.warnings = references.Versions()
	c.addComponents(references.Spec.Tags)
	if data, ok := files[payload.MetadataPath]; ok {
		if parsed, err := payload.ParseMetadata(data); err != nil {
			c.warnf("%v", err)
		} else {
			c.metadata = *parsed
		}
	}
	if data, ok := files[payload.BootImagesPath]; ok {
		if c.bootImages, err = payload.ParseBootImages(data); err != nil {
			c.warnf("%v", err)
		}
		delete(files, payload.BootImagesPath)
	}

	c.version = cmp.Or(c.metadata.Version, references.Name())
	if c.version != references.Name() {
		c.warnf("release-metadata has version %s, but image-references has %s", printable.Quote(c.version), printable.Quote(references.Name()))
	}
	if _, err := semver.Parse(c.version); err != nil {
		c.warnf("the version %s is not a semantic version", printable.Quote(c.version))
	}
	for i, warning := range c.warnings {
		c.warnings[i] = printable.Short(warning)
	}
	slices.Sort(c.warnings)
	return c, nil
}

func (c *contents) addComponents(tags []payload.Tag) {
	seen := map[string]bool{}
	for _, tag := range tags {
		if tag.Image() == "" {
			continue
		}
		if seen[tag.Name] {
			c.warnf("the component %s is listed twice, and the first counts", printable.Quote(tag.Name))
			continue
		}
		seen[tag.Name] = true
		if _, err := metadata.ParseReference(tag.Image()); err != nil {
			c.warnf("the component %s: %v", printable.Quote(tag.Name), err)
		}
		c.components = append(c.components, tag)
	}
	slices.SortFunc(c.components, func(a, b payload.Tag) int { return strings.Compare(a.Name, b.Name) })
}

func (c *contents) warnf(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

// footprint estimates the heap that c takes: each file's text twice, and the maps around it.
func (c *contents) footprint() int {
	if c == nil {
		return 0
	}
	const componentBytes, entryBytes = 1024, 96
	size := 2*len(c.files[payload.ReferencesPath]) + 2*len(c.files[payload.MetadataPath]) + c.bootImages.Size() +
		entryBytes*(len(c.versions)+len(c.metadata.Previous)+len(c.metadata.Next)+len(c.metadata.Metadata))
	for i := range c.components {
		size += componentBytes + entryBytes*(len(c.components[i].Annotations)+len(c.components[i].From))
	}
	for _, warning := range c.warnings {
		size += entryBytes + len(warning)
	}
	return size
}

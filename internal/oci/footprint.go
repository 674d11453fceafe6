package oci

import ocispec "github.com/opencontainers/image-spec/specs-go/v1"

// Heap bytes that parsed values take beside their text, rounded up. A few bytes of JSON can
// make one of each, so the size of the JSON alone is no bound.
const (
	documentBytes   = 384
	descriptorBytes = 128
	platformBytes   = 96
	historyBytes    = 96
	stringBytes     = 24
	mapBytes        = 320
	mapEntryBytes   = 80
)

// Footprint estimates the heap that c takes.
func (c *Content) Footprint() int {
	text := len(c.Digest) + cap(c.Raw) + len(c.Raw) // The parsed form holds the text again.
	switch {
	case c.Config != nil:
		return text + configFootprint(c.Config)
	case c.Manifest != nil:
		return text + manifestFootprint(c.Manifest)
	}
	for _, tag := range c.Tags {
		text += stringBytes + len(tag)
	}
	return text
}

func manifestFootprint(m *Manifest) int {
	size := documentBytes + mapFootprint(len(m.Annotations))
	if m.Config != nil {
		size += descriptorFootprint(m.Config)
	}
	for _, list := range [][]ocispec.Descriptor{m.Manifests, m.Layers} {
		size += descriptorBytes * (cap(list) - len(list))
		for i := range list {
			size += descriptorFootprint(&list[i])
		}
	}
	return size
}

func configFootprint(image *ocispec.Image) int {
	c := &image.Config
	strings := cap(image.OSFeatures) + cap(image.RootFS.DiffIDs) + cap(c.Env) + cap(c.Entrypoint) + cap(c.Cmd)
	return documentBytes + strings*stringBytes + cap(image.History)*historyBytes +
		mapFootprint(len(c.Labels)) + mapFootprint(len(c.ExposedPorts)) + mapFootprint(len(c.Volumes))
}

func descriptorFootprint(d *ocispec.Descriptor) int {
	size := descriptorBytes + cap(d.URLs)*stringBytes + mapFootprint(len(d.Annotations))
	if d.Platform != nil {
		size += platformBytes + cap(d.Platform.OSFeatures)*stringBytes
	}
	return size
}

func mapFootprint(entries int) int {
	if entries == 0 {
		return 0
	}
	return mapBytes + entries*mapEntryBytes
}

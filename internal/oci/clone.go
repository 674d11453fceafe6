package oci

import (
	"maps"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// CloneConfig returns a copy that shares nothing with config.
func CloneConfig(config *ocispec.Image) *ocispec.Image {
	clone := *config
	clone.OSFeatures = slices.Clone(config.OSFeatures)
	clone.RootFS.DiffIDs = slices.Clone(config.RootFS.DiffIDs)
	clone.Config.ExposedPorts = maps.Clone(config.Config.ExposedPorts)
	clone.Config.Env = slices.Clone(config.Config.Env)
	clone.Config.Entrypoint = slices.Clone(config.Config.Entrypoint)
	clone.Config.Cmd = slices.Clone(config.Config.Cmd)
	clone.Config.Volumes = maps.Clone(config.Config.Volumes)
	clone.Config.Labels = maps.Clone(config.Config.Labels)
	clone.History = slices.Clone(config.History)

	times := arena[time.Time]{capacity: len(config.History) + 1}
	clone.Created = times.clone(config.Created)
	for i := range clone.History {
		clone.History[i].Created = times.clone(clone.History[i].Created)
	}
	return &clone
}

// CloneDescriptors returns a copy that shares nothing with descriptors.
func CloneDescriptors(descriptors []ocispec.Descriptor) []ocispec.Descriptor {
	clones := slices.Clone(descriptors)
	platforms := arena[ocispec.Platform]{capacity: len(clones)}
	for i := range clones {
		unshare(&clones[i], &platforms)
	}
	return clones
}

// CloneDescriptor returns a copy that shares nothing with d, or the zero value for nil.
func CloneDescriptor(d *ocispec.Descriptor) (clone ocispec.Descriptor) {
	if d != nil {
		clone = *d
		unshare(&clone, &arena[ocispec.Platform]{capacity: 1})
	}
	return clone
}

func unshare(d *ocispec.Descriptor, platforms *arena[ocispec.Platform]) {
	d.URLs = slices.Clone(d.URLs)
	d.Data = slices.Clone(d.Data)
	d.Annotations = maps.Clone(d.Annotations)
	d.Platform = platforms.clone(d.Platform)
	if d.Platform != nil {
		d.Platform.OSFeatures = slices.Clone(d.Platform.OSFeatures)
	}
}

// arena copies many small values with one allocation, since every cache hit pays for the copy.
type arena[T any] struct {
	capacity int
	values   []T
}

func (a *arena[T]) clone(value *T) *T {
	if value == nil {
		return nil
	}
	if a.values == nil {
		a.values = make([]T, 0, a.capacity)
	}
	a.values = append(a.values, *value)
	return &a.values[len(a.values)-1]
}

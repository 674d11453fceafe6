package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// Version is what the ClusterVersion says.
type Version struct {
	// Version and Image are the release that the cluster runs, or is on its way to.
	Version, Image string
	Channel        string
	// Multi says that the release is a multi-architecture one.
	Multi bool
	// HasOverrides says that some part of the cluster is not managed by the cluster-version operator.
	HasOverrides bool
	// SignatureStores are the URLs that it has in place of the default ones.
	SignatureStores []string
	Conditions      []Condition
}

// Condition is one of an object's conditions.
type Condition struct{ Type, Status, Reason, Message string }

func (c *Cluster) readVersion() {
	type clusterVersion struct {
		Spec struct {
			Channel         string
			Overrides       []struct{ Unmanaged bool }
			SignatureStores []struct{ URL string }
		}
		Status struct {
			Desired    struct{ Version, Image, Architecture string }
			Conditions []Condition
		}
	}
	for o, read := range decodeAll[clusterVersion](c, versionKind) {
		desired := read.Status.Desired
		if _, err := metadata.ParseReference(desired.Image); desired.Version == "" || desired.Image != "" && err != nil {
			_ = c.warn(o, "it is left out, since its status.desired names no release")
			continue
		}
		v := &Version{Version: desired.Version, Image: desired.Image, Channel: read.Spec.Channel, Multi: desired.Architecture == "Multi", Conditions: read.Status.Conditions}
		for _, condition := range v.Conditions { // Older clusters say it only here.
			v.Multi = v.Multi || condition.Type == "ReleaseAccepted" && condition.Status == "True" && strings.Contains(strings.ToLower(condition.Message), `architecture="multi"`)
		}
		for _, override := range read.Spec.Overrides {
			v.HasOverrides = v.HasOverrides || override.Unmanaged
		}
		for _, store := range read.Spec.SignatureStores {
			v.SignatureStores = append(v.SignatureStores, store.URL)
		}
		c.Version = v
	}
	c.IsInstall = c.Version == nil && c.installConfig().IsSet()
}

func (c *Cluster) readPlatforms() {
	byName := map[string]ocispec.Platform{}
	add := func(in object, architecture string) {
		if architecture == "" {
			return
		}
		if platform, err := metadata.ParsePlatform(architecture); err != nil {
			_ = c.warn(in, "its architecture is left out: %v", err)
		} else {
			byName[metadata.FormatPlatform(platform)] = platform
		}
	}
	for _, o := range c.objects.of(nodeKind) {
		if system := o.Field("status", "nodeInfo", "operatingSystem").Text(); system == "" || system == "linux" { // Windows nodes run none of a release.
			add(o, cmp.Or(o.Field("status", "nodeInfo", "architecture").Text(), o.Field("metadata", "labels", "kubernetes.io/arch").Text()))
		}
	}
	if config := c.installConfig(); len(byName) == 0 {
		pools, _ := config.Field("compute").List()
		for _, pool := range append(pools, config.Field("controlPlane")) {
			add(config, pool.Field("architecture").Text())
		}
		if len(byName) > 0 && !config.Field("controlPlane", "architecture").IsSet() {
			add(config, "amd64") // It is the usual installer's default.
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		c.Platforms = append(c.Platforms, byName[name])
	}
}

// Architecture returns that of the releases which the cluster needs: "multi" if it runs one of those or has nodes of
// several, and otherwise one such as "amd64". Other platforms count as nodes. It is empty if nothing says.
//
// The version may be empty. Its suffix counts too, as in 4.18.3-aarch64, and is an error if the cluster cannot take that.
func (c *Cluster) Architecture(version string, more ...ocispec.Platform) (string, error) {
	needed := c.architecture(more...)
	tag, _ := payload.ParseReleaseName(version) // One that does not parse has no suffix.
	if tag.Multi {                              // Any cluster can move to those.
		return "multi", nil
	}
	named, err := metadata.ParsePlatform(tag.Architecture)
	if hasSuffix := err == nil; !hasSuffix {
		return needed, nil
	}
	if needed != "" && needed != named.Architecture {
		return "", &metadata.Error{Ref: version, Err: metadata.ErrInvalidReference, Detail: "the cluster needs a release for " + needed}
	}
	return named.Architecture, nil
}

func (c *Cluster) architecture(more ...ocispec.Platform) (name string) {
	for _, p := range slices.Concat(c.Platforms, more) {
		if name != "" && name != p.Architecture {
			return "multi"
		}
		name = p.Architecture
	}
	if c.Version != nil && c.Version.Multi {
		return "multi"
	}
	return name
}

// ImageOf is [release.ImageOf] for this cluster, which keeps to multi-architecture releases if it needs them. With no
// platforms it takes the nodes'.
func (c *Cluster) ImageOf(name string, platforms ...ocispec.Platform) (imageRef, version string, err error) {
	if len(platforms) == 0 {
		platforms = c.Platforms
	}
	imageRef, version, err = release.ImageOf(name, platforms...)
	if hasNoSuffix := err == nil && strings.TrimPrefix(name, "v") == version; hasNoSuffix && c.architecture() == "multi" {
		return release.ImageOf(version + "-multi")
	}
	return imageRef, version, err
}

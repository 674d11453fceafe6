package disk

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

// configuration is an archive's ImageSetConfiguration, as far as it decides what is pushed.
type configuration struct {
	Mirror struct {
		Platform struct {
			Channels                 []releaseChannel
			Release                  string
			Architectures            []string
			Platforms                []platformFilter
			Graph, KubeVirtContainer bool
		}
		Operators        []operatorEntry
		AdditionalImages []struct {
			Name, TargetRepo, TargetTag string
			Platforms                   []platformFilter
		}
		BlockedImages []struct{ Name string }
		Helm          struct{ Repositories, Local []struct{} }
	}
}

type releaseChannel struct {
	Name, MinVersion, MaxVersion string
	ShortestPath, Full           bool
}

type platformFilter struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
}

// operatorEntry is one catalog. oc-mirror names a filtered catalog by a hash of this as JSON, so the keys, their
// order and which are left out when empty all matter.
type operatorEntry struct {
	Packages []struct {
		Name     string `json:"name"`
		Channels []struct {
			Name string `json:"name"`
			versionRange
		} `json:"channels,omitempty"`
		DefaultChannel string `json:"defaultChannel,omitempty"`
		versionRange
	} `json:"packages"`
	Catalog          string           `json:"catalog"`
	TargetCatalog    string           `json:"targetCatalog,omitempty"`
	TargetTag        string           `json:"targetTag,omitempty"`
	Full             bool             `json:"full,omitempty"`
	SkipDependencies bool             `json:"skipDependencies,omitempty"`
	Platforms        []platformFilter `json:"platforms,omitempty"`
}

type versionRange struct {
	MinVersion string `json:"minVersion,omitempty"`
	MaxVersion string `json:"maxVersion,omitempty"`
}

// readConfiguration returns an empty configuration if the archive has none, and beside an error.
func (r *run) readConfiguration() (*configuration, error) {
	names := r.configurationNames()
	if len(names) == 0 {
		return &configuration{}, nil
	}
	name := names[len(names)-1]
	f, err := r.stat(name)
	var text []byte
	if err == nil {
		text, err = f.read("configuration", sitefile.MaxFileSize)
	}
	var objects []sitefile.Value
	if err == nil {
		if objects, err = sitefile.ParseObjects(text); err != nil {
			err = errors.New("it is damaged") // The parser's advice is for a file that a person saves.
		}
	}
	var config configuration
	if len(objects) > 0 {
		config, err = sitefile.Decode[configuration](objects[0])
	}
	if err != nil {
		return &configuration{}, fmt.Errorf("its configuration, %s, cannot be read: %w", printable.Short(name), err)
	}
	return &config, nil
}

// isWhole reports whether the catalog is sent as it is, and not rebuilt.
func (o operatorEntry) isWhole() bool { return o.Full && len(o.Packages) == 0 }

// storedAs returns the name of the catalog, before it is filtered, in the archive.
func (o operatorEntry) storedAs() metadata.Reference {
	at := storedAs(o.Catalog, o.TargetCatalog, o.TargetTag)
	if dir, isLayout := strings.CutPrefix(o.Catalog, "oci://"); isLayout && o.TargetCatalog == "" {
		at.Repository = path.Base(dir)
	}
	return at
}

// storedAs returns the repository and the tag that oc-mirror gives an image: its path without the first element,
// and its own tag or else its digest. The digest, if the name has one, is what that tag must lead to.
func storedAs(name, repository, tag string) metadata.Reference {
	if dir, isLayout := strings.CutPrefix(name, "oci://"); isLayout {
		dir, _, _ = strings.Cut(dir, "@")
		return metadata.Reference{Repository: cmp.Or(repository, path.Clean("/" + dir)[1:]), Tag: cmp.Or(tag, "latest")}
	}
	name, pinned, _ := strings.Cut(strings.TrimPrefix(name, "docker://"), "@")
	if _, withoutHost, ok := strings.Cut(name, "/"); ok {
		name = withoutHost
	}
	name, ownTag, _ := strings.Cut(name, ":")
	return metadata.Reference{Repository: cmp.Or(repository, name), Tag: cmp.Or(tag, ownTag, signing.DigestKey(digest.Digest(pinned))), Digest: digest.Digest(pinned)}
}

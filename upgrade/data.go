package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	// dataDir is where a graph image has the data.
	dataDir = "var/lib/cincinnati-graph-data"
	// The limits are about fifty times what the data has.
	maxDataFile = 1 << 20
	maxData     = 64 << 20
)

var (
	isDataFile      = regexp.MustCompile(`^(version|raw/metadata\.json|(channels|blocked-edges)/[^./][^/]*\.yaml)$`)
	supportedData   = regexp.MustCompile(`^1\.[01]\.\d+$`)
	errDataTooLarge = fmt.Errorf("the graph data is past the limit of %d MiB, or of %d MiB for a file", maxData>>20, maxDataFile>>20)
)

// Data is cincinnati-graph-data: the channels, and the updates that have been blocked or given risks.
type Data struct {
	// channels has the channels of each version, which may end in +ARCHITECTURE.
	channels map[string][]string
	// blocks are by their target, which may too.
	blocks   map[string][]block
	metadata map[string]map[string]string
}

type block struct {
	file string
	from *regexp.Regexp
	// risk has no rules if the edges are removed.
	risk Risk
}

// dataReader reads the files that matter, within the limits.
type dataReader struct{ total int }

func (r *dataReader) read(content io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(content, maxDataFile+1))
	if r.total += len(data); len(data) > maxDataFile || r.total > maxData {
		return nil, errDataTooLarge
	}
	return data, err
}

// ReadData reads a directory that has version, channels/ and blocked-edges/.
func ReadData(dir fs.FS) (*Data, error) {
	var reader dataReader
	files := map[string][]byte{}
	for _, pattern := range []string{"version", "raw/*", "channels/*", "blocked-edges/*"} {
		names, _ := fs.Glob(dir, pattern) // The patterns are valid.
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return !isDataFile.MatchString(name) }) {
			file, err := dir.Open(name)
			if err != nil {
				return nil, err
			}
			files[name], err = reader.read(file)
			if err := errors.Join(err, file.Close()); err != nil {
				return nil, err
			}
		}
	}
	return parseData(files)
}

// ReadDataImage reads a graph image, such as the openshift/graph-image that oc-mirror builds.
func ReadDataImage(ctx context.Context, p metadata.ImageMetadataProvider, imageRef string, pullSecret []byte, opts ...metadata.Option) (*Data, error) {
	image, err := p.GetMetadata(ctx, imageRef, pullSecret, append(slices.Clip(opts), metadata.AnyPlatform())...)
	if err != nil {
		return nil, err
	}
	var reader dataReader
	files, err := layers.ParseDirectory(ctx, image, dataDir, func(name string, content io.Reader) ([]byte, error) {
		if !isDataFile.MatchString(strings.TrimPrefix(name, dataDir+"/")) {
			return nil, nil
		}
		return reader.read(content)
	})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return !isDataFile.MatchString(name) })
	data, err := parseData(files)
	if err != nil {
		return nil, &metadata.Error{Ref: imageRef, Err: metadata.ErrInvalidContent, Detail: "in /" + dataDir + ", " + err.Error()}
	}
	return data, nil
}

func parseData(files map[string][]byte) (*Data, error) {
	switch version := strings.TrimSpace(string(sitefile.Text(files["version"]))); {
	case version == "":
		return nil, errors.New("there is no graph data: want the file version, beside channels and blocked-edges")
	case !supportedData.MatchString(version):
		return nil, fmt.Errorf("the graph data has the version %s, and only 1.0 and 1.1 are understood", printable.Quote(version))
	}
	d := &Data{channels: map[string][]string{}, blocks: map[string][]block{}}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := d.addFile(name, files[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", printable.Short(name), err)
		}
	}
	return d, nil
}

func decodeFile[T any](content []byte) (decoded T, err error) {
	objects, err := sitefile.ParseObjects(content)
	if err == nil && len(objects) != 1 {
		err = errors.New("want one object")
	}
	if err != nil {
		return decoded, err
	}
	return sitefile.Decode[T](objects[0])
}

func (d *Data) addFile(name string, content []byte) (err error) {
	switch path.Dir(name) {
	case "raw":
		d.metadata, err = decodeFile[map[string]map[string]string](content)
	case "channels":
		channel, err := decodeFile[struct {
			Name     string
			Versions []string
		}](content)
		for _, version := range channel.Versions {
			d.channels[version] = append(d.channels[version], channel.Name)
		}
		return err
	case "blocked-edges":
		blocked, err := decodeFile[struct {
			To, From string
			Risk
		}](content)
		if err != nil {
			return err
		}
		from, err := regexp.Compile(blocked.From)
		if err != nil || blocked.To == "" || blocked.From == "" {
			return errors.New("want a version in to, and a regular expression in from")
		}
		d.blocks[blocked.To] = append(d.blocks[blocked.To], block{name, from, blocked.Risk})
	}
	return err
}

// WithData returns the graph as an update service would serve it with some graph data. A graph of no known architecture
// is taken for amd64's.
func (g *Graph) WithData(data *Data) *Graph {
	applied, suffix := g.clone(), "+"+cmp.Or(g.architecture, "amd64")
	for version, node := range applied.nodes {
		maps.Copy(node.Metadata, data.metadata[version])
		maps.Copy(node.Metadata, data.metadata[version+suffix])
		delete(node.Metadata, channelsKey) // A cluster refuses an empty one.
		if channels := slices.Concat(data.channels[version], data.channels[version+suffix]); len(channels) > 0 {
			slices.SortFunc(channels, compareChannels)
			node.Metadata[channelsKey] = strings.Join(slices.Compact(channels), ",")
		}
	}
	listed := func(node Node, key string) []string { return strings.Split(node.Metadata[keyPrefix+key], ",") }
	for version, node := range applied.nodes {
		applied.link(version, listed(node, "previous.add"), listed(node, "next.add"))
	}
	for version, node := range applied.nodes {
		for e := range edgesAround(version, listed(node, "previous.remove"), listed(node, "next.remove")) {
			applied.remove(e, "raw/metadata.json")
		}
	}
	for e := range applied.edges {
		for _, b := range slices.Concat(data.blocks[e.to], data.blocks[e.to+suffix]) {
			switch risks, exists := applied.edges[e]; {
			case !exists || !b.from.MatchString(e.from+suffix):
			case len(b.risk.MatchingRules) == 0:
				applied.remove(e, b.file)
			default:
				applied.edges[e] = withRisks(risks, b.risk)
			}
		}
	}
	return applied
}

func (g *Graph) remove(e edge, file string) {
	if _, exists := g.edges[e]; exists {
		delete(g.edges, e)
		g.blocked[e] = file
	}
}

// compareChannels orders names such as stable-4.18 by their version first, as the update service does.
func compareChannels(a, b string) int {
	versionOf := func(name string) semver.Version {
		version, _ := semver.ParseTolerant(name[strings.LastIndex(name, "-")+1:]) // One with none comes first.
		return version
	}
	return cmp.Or(versionOf(a).Compare(versionOf(b)), cmp.Compare(a, b))
}

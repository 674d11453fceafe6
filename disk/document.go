package disk

import (
	"cmp"
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
)

// document is a manifest or a config that has been verified.
type document struct {
	lookup
	content oci.Content
}

func (l lookup) manifest(ctx context.Context, d digest.Digest) (resolve.Document, *metadata.Error) {
	raw, err := l.store.readVerified(ctx, want{digest: d}, "manifest", oci.MaxManifestSize)
	if err != nil {
		return nil, l.fail(err)
	}
	parsed, err := oci.ParseManifest(raw, "") // No format stores the type that it was served as.
	if err != nil {
		return nil, l.fail(&failure{metadata.ErrInvalidContent, errclass.ErrUnreadManifest, fmt.Sprint(errclass.ErrUnreadManifest, ": ", err)})
	}
	return &document{l, oci.Content{Digest: d, Raw: raw, Manifest: parsed}}, nil
}

// readVerified returns a good copy of a manifest or config, and warns of any bad ones.
func (s *store) readVerified(ctx context.Context, w want, what string, limit int64) ([]byte, error) {
	files, first := s.copies(ctx, w)
	var good []byte
	var bad []file
	for _, f := range files {
		raw, err := f.read(what, limit)
		if err == nil && w.digest.Algorithm().FromBytes(raw) == w.digest {
			good = raw
			continue
		}
		bad, first = append(bad, f), cmp.Or(first, err, mismatch(what, f.tree))
	}
	if len(bad) == len(files) {
		return nil, first
	}
	s.warnings.skipped(bad)
	return good, nil
}

func (d *document) Content() *oci.Content { return &d.content }

func (d *document) Manifest(ctx context.Context, entry *ocispec.Descriptor) (resolve.Document, *metadata.Error) {
	return d.manifest(ctx, entry.Digest)
}

func (d *document) Config(ctx context.Context, config *ocispec.Descriptor) (resolve.Document, *metadata.Error) {
	raw, err := d.readConfig(ctx, config.Digest)
	if err != nil {
		return nil, d.fail(err)
	}
	parsed, err := oci.ParseConfig(raw)
	if err != nil {
		return nil, d.fail(invalid("%v", err))
	}
	return &document{d.lookup, oci.Content{Digest: config.Digest, Raw: raw, Config: parsed}}, nil
}

func (d *document) readConfig(ctx context.Context, config digest.Digest) ([]byte, error) {
	return d.store.readVerified(ctx, want{config, d.content.Digest}, "config", oci.MaxConfigSize)
}

func (d *document) Blobs() metadata.Blobs { return &blobs{manifest: d} }

var _ layers.Local = (*blobs)(nil)

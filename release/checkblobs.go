package release

import (
	"context"
	"io"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

// downloadsInFlight is enough to fill a link, and few enough that each blob keeps moving.
const downloadsInFlight = 16

// listedBlob is a config or a layer, and the manifest that lists it.
type listedBlob struct {
	*ocispec.Descriptor
	manifest *metadata.Manifest
	part     string
}

// blobKey identifies a blob's check. It includes the size, since a manifest that lists the wrong size cannot be
// pulled even if the blob exists.
type blobKey struct {
	at   metadata.Reference
	size int64
}

func keyOf(m *metadata.Manifest, listed *ocispec.Descriptor) blobKey {
	if isLocal(m) { // On disk a digest is the same file, whatever name it was found under.
		return blobKey{metadata.Reference{Digest: listed.Digest}, listed.Size}
	}
	return blobKey{beside(m, listed), listed.Size}
}

func (b listedBlob) location() metadata.Reference { return beside(b.manifest, b.Descriptor) }

func (b listedBlob) key() blobKey { return keyOf(b.manifest, b.Descriptor) }

// isUnsizedLayer reports whether the manifest gives the size 0, or none, for a layer that is not empty.
func (b listedBlob) isUnsizedLayer() bool {
	isLayer := b.Digest != b.manifest.Config.Digest
	return isLayer && b.Size == 0 && b.Digest.Validate() == nil && b.Digest != b.Digest.Algorithm().FromBytes(nil)
}

// blobs returns the configs and layers that a mirror must have for the image.
func (s *subject) blobs() (blobs []listedBlob) {
	for _, image := range s.images {
		m := image.manifest
		blobs = append(blobs, listedBlob{&m.Config, m, image.label + "config"})
		for i := range m.Layers {
			if !oci.IsForeign(m.Layers[i]) {
				blobs = append(blobs, listedBlob{&m.Layers[i], m, image.label + "layer"})
			}
		}
	}
	return blobs
}

func (c *checker) checkBlobs(ctx context.Context, s *subject) []Problem {
	blobs := s.blobs()
	problems := make([]Problem, len(blobs))
	async.For(len(blobs), c.workers(), func(i int) {
		problems[i] = c.problem(blobs[i].location(), blobs[i].part, c.checkBlob(ctx, blobs[i]))
	})
	return slices.DeleteFunc(problems, func(p Problem) bool { return p.Err == nil })
}

// noteWhole records that a blob was already read in full for another reason, so that it is not checked again.
func (c *checker) noteWhole(key blobKey) {
	if check, isFirst := c.blobs.Claim(key); isFirst {
		close(check.Done)
	}
}

func (c *checker) checkBlob(ctx context.Context, blob listedBlob) error {
	// No blob has this length, and asking would make a sound one look corrupt, and so fit for deletion.
	if blob.isUnsizedLayer() {
		return &metadata.Error{Ref: blob.location().String(), Err: metadata.ErrNotFound, Detail: "the manifest lists no size for it, so the image must be rebuilt"}
	}
	// On disk, one name may cover several repositories, and a blob that one has may be absent from another.
	if isLocal(blob.manifest) {
		if err := blob.manifest.Blobs.Stat(ctx, *blob.Descriptor); err != nil || !c.Deep {
			return err
		}
	}
	check, isFirst := c.blobs.Claim(blob.key())
	if !isFirst {
		<-check.Done
		return check.Err
	}
	defer close(check.Done)
	if c.Deep {
		check.Err = c.readBlob(ctx, blob)
	} else {
		defer c.slots.acquire()()
		check.Err = blob.manifest.Blobs.Stat(ctx, *blob.Descriptor)
	}
	return check.Err
}

// readBlob reads a blob to its end, which is where its reader verifies it.
func (c *checker) readBlob(ctx context.Context, blob listedBlob) error {
	defer c.downloads.acquire()()
	defer c.slots.acquire()()
	left := blob.Size
	count := func(bytes int64) {
		bytes = min(bytes, left)
		left -= bytes
		if bytes > 0 && c.BytesProgress != nil {
			defer c.progress.acquire()()
			c.bytesDone += bytes
			c.BytesProgress(c.bytesDone, c.bytesTotal)
		}
	}
	defer count(blob.Size) // So that progress reaches the total after a failure too.
	onRead := func(n int) { count(int64(n)) }
	if local, ok := blob.manifest.Blobs.(layers.Local); ok {
		return local.Verify(ctx, *blob.Descriptor, onRead)
	}
	reader, err := blob.manifest.Blobs.Open(ctx, *blob.Descriptor)
	if err != nil {
		return err
	}
	defer reader.Close()
	_, err = io.Copy(struct{ io.Writer }{io.Discard}, async.OnRead(reader, onRead)) // Unwrapped, it would read only 8 KiB at a time.
	return err
}

// bytesToRead returns the size of the blobs that have not been checked yet.
func (c *checker) bytesToRead(images []*subject) (total int64) {
	counted := map[blobKey]bool{}
	for _, image := range images {
		for _, blob := range image.blobs() {
			if key := blob.key(); !counted[key] && !c.blobs.Has(key) {
				counted[key], total = true, total+blob.Size
			}
		}
	}
	return total
}

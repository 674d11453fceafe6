package remote

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

const digestHeader = "Docker-Content-Digest"

func manifestRequest(method, tagOrDigest string) request {
	return request{method: method, path: "manifests/" + tagOrDigest, purpose: transport.ForManifest, header: http.Header{"Accept": {oci.Accept}}}
}

// Resolve returns the digest that a tag or digest names, by HEAD. It returns "" if only a GET can tell.
func (r *Repository) Resolve(ctx context.Context, tagOrDigest string) (digest.Digest, error) {
	resp, err := r.send(ctx, manifestRequest(http.MethodHead, tagOrDigest))
	if r.needsGet(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	transport.Discard(resp)
	return digest.Digest(resp.Header.Get(digestHeader)), nil
}

// Manifest fetches a manifest by its digest or, if that is empty, by a tag.
func (r *Repository) Manifest(ctx context.Context, tag string, want digest.Digest) (*oci.Content, error) {
	raw, header, err := r.rawManifest(ctx, cmp.Or(string(want), tag))
	if err != nil {
		return nil, err
	}
	parsed, err := oci.ParseManifest(raw, header.Get("Content-Type"))
	// A signed schema 1 manifest never hashes to its digest, and "corrupt" would mislead.
	if want != "" && !errors.Is(err, oci.ErrSchema1) && !hashesTo(raw, want) {
		return nil, failure.Mismatch("manifest", want)
	}
	if err != nil {
		return nil, failure.Invalid("%v", err).Because(errclass.ErrUnreadManifest)
	}
	r.proposeSamples(ctx, parsed.Layers)
	content := &oci.Content{Digest: want, Raw: slices.Clone(raw), Manifest: parsed} // Cloning drops spare capacity, which the cache's budget does not count.
	if want != "" {
		return content, nil
	}
	content.Digest = digest.FromBytes(raw)
	if claimed := digest.Digest(header.Get(digestHeader)); claimed != content.Digest && claimed.Validate() == nil && !hashesTo(raw, claimed) {
		return content, r.confirmDigest(ctx, content.Digest, claimed)
	}
	return content, nil
}

// confirmDigest is for a tag whose bytes do not match its digest header. If the bytes are right and
// the header is wrong, the registry knows the bytes by their own digest.
func (r *Repository) confirmDigest(ctx context.Context, computed, claimed digest.Digest) error {
	raw, _, err := r.rawManifest(ctx, string(computed))
	if errors.Is(err, metadata.ErrNotFound) || err == nil && !hashesTo(raw, computed) {
		return failure.Mismatch("manifest", claimed)
	}
	return err
}

func (r *Repository) rawManifest(ctx context.Context, tagOrDigest string) ([]byte, http.Header, error) {
	resp, err := r.send(ctx, manifestRequest(http.MethodGet, tagOrDigest))
	if err != nil {
		return nil, nil, err
	}
	raw, err := transport.ReadAll(resp, "manifest", oci.MaxManifestSize)
	return raw, resp.Header, err
}

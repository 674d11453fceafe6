package fake

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// attaching is held while an attachment is read and replaced, so that no signature is lost.
var attaching sync.Mutex

// attachmentJSON is the manifest at a .sig tag.
type attachmentJSON struct {
	SchemaVersion int                  `json:"schemaVersion"`
	MediaType     string               `json:"mediaType"`
	Config        descriptorJSON       `json:"config"`
	Layers        []signatureLayerJSON `json:"layers"`
}

type signatureLayerJSON struct {
	descriptorJSON
	Annotations map[string]string `json:"annotations"`
}

// AddSignatures adds sigstore signatures to the image that ref names by tag or digest, beside any
// that it has. Of an index it signs each platform's image and not the index, as Red Hat does.
//
// There is one signature for each identity, which is the name that it vouches for. The default is
// the repository with the image's digest and, if ref has one, with its tag. To have signatures at a
// mirror, sign at the source and then [Registry.Copy].
func (r *Registry) AddSignatures(ref string, signer *Signer, identities ...string) {
	n := parseName(ref)
	d, stored := r.storedAt(n)
	if stored.raw == nil {
		panic("fake: there is no image " + ref)
	}
	if manifest := must(oci.ParseManifest(stored.raw, stored.mediaType)); oci.IsIndex(manifest.MediaType) {
		for _, entry := range oci.RunnableEntries(manifest.Manifests) {
			n.digest = entry.Digest
			r.AddSignatures(n.reference(), signer, identities...)
		}
		return
	}
	if len(identities) == 0 {
		identities = []string{n.repository() + "@" + string(d)}
		if n.tag != "" {
			identities = append(identities, n.repository()+":"+n.tag)
		}
	}
	r.attach(name{host: n.host, path: n.path, tag: signing.SigstoreTag(d)}, signer, identities, d)
}

func (r *Registry) attach(at name, signer *Signer, identities []string, d digest.Digest) {
	attaching.Lock()
	defer attaching.Unlock()
	config := r.AddBlob(at.repository(), ocispec.MediaTypeImageConfig, []byte(`{"rootfs":{"type":"layers","diff_ids":[]}}`))
	attachment := attachmentJSON{SchemaVersion: 2, MediaType: ocispec.MediaTypeImageManifest, Config: describe(config)}
	if _, existing := r.storedAt(at); existing.raw != nil {
		must(0, json.Unmarshal(existing.raw, &attachment))
	}
	for _, identity := range identities {
		signed := claim(signing.Cosign, identity, d)
		_, signature := signer.sign(signed)
		attachment.Layers = append(attachment.Layers, signatureLayerJSON{
			describe(r.AddBlob(at.repository(), signing.LayerType, signed)),
			map[string]string{signing.SignatureAnnotation: base64.StdEncoding.EncodeToString(signature)},
		})
	}
	r.AddManifest(at.reference(), attachment.MediaType, must(json.Marshal(attachment)))
}

// storedAt returns the manifest that n names, or the zero value.
func (r *Registry) storedAt(n name) (digest.Digest, storedManifest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	repo := r.existing(n)
	d := cmp.Or(n.digest, repo.tags[n.tag])
	return d, repo.manifests[d]
}

func (n name) reference() string {
	return metadata.Reference{Registry: n.host, Repository: n.path, Tag: n.tag, Digest: n.digest}.String()
}

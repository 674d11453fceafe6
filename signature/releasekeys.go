package signature

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/signature/internal/pgp"
)

const verificationAnnotation = "release.openshift.io/verification-config-map"

// redHatFingerprints are those that Red Hat publishes for its release key 2 and its beta key 2.
var redHatFingerprints = []string{"567E347AD0044ADE55BA8A5F199E2F91FD431D51", "B08B659EE86AF623BC90E8DB938A80CAF21541EB"}

// ReleaseKeys returns Red Hat's OpenPGP keys out of a release's own verification ConfigMap. manifests
// is the payload's release-manifests directory.
//
// A payload cannot vouch for itself, so only keys with Red Hat's published fingerprints are kept,
// without subkeys, and the ConfigMap's stores are ignored. If no key is left, the error is
// [ErrUntrusted].
func ReleaseKeys(manifests fs.FS) (*Keys, error) { return pinnedKeys(manifests, redHatFingerprints) }

func pinnedKeys(manifests fs.FS, fingerprints []string) (*Keys, error) {
	objects, err := payload.SearchManifests(manifests, verificationAnnotation)
	if err != nil {
		return nil, err
	}
	first := slices.IndexFunc(objects, func(object sitefile.Value) bool {
		return object.Annotations().Has(verificationAnnotation) && object.Kind() == "ConfigMap"
	})
	if first < 0 {
		return nil, fmt.Errorf("%w: the release has no verification ConfigMap to take Red Hat's keys from", ErrUntrusted)
	}
	keyrings, err := keyringsIn(objects[first], func(packets []byte) (pgp.Keyring, error) { return pgp.ReadPinned(packets, fingerprints) })
	if err != nil {
		return nil, fmt.Errorf("%w: %w", metadata.ErrInvalidContent, err)
	}
	keyrings = slices.DeleteFunc(keyrings, func(ring keyring) bool { return len(ring.keys) == 0 })
	if len(keyrings) == 0 {
		return nil, fmt.Errorf("%w: none of the release's own keys has a fingerprint that Red Hat has published", ErrUntrusted)
	}
	return &Keys{keyrings: keyrings}, nil
}

package signature

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/signature/internal/pgp"
)

// Store holds OpenPGP signatures. It need not be trusted, since all that it returns is verified.
// This package's stores are safe for concurrent use.
type Store interface {
	// Signatures returns the binary signed messages that may be for a digest. Having none is no
	// error. With an error, it returns those that it could read. The caller must not change them.
	Signatures(ctx context.Context, d digest.Digest) ([][]byte, error)
}

// LoadStore returns a store of files and directories. A file is one signature, or YAML or JSON with
// the ConfigMaps that oc and oc-mirror write, and is read now.
//
// A directory is searched at each look-up, and its unrelated files are skipped. It may hold such
// files, have a store's layout (sha256=HEX/signature-N, perhaps below a repository's path), or be where oc or oc-mirror wrote a mirror.
func LoadStore(paths ...string) (Store, error) {
	all := make(multiStore, len(paths))
	for i, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
		case info.IsDir():
			all[i] = directoryStore(path)
		default:
			all[i], err = loadFile(path)
		}
		if err != nil {
			return nil, inFile(path, err)
		}
	}
	return all, nil
}

// ObjectStore returns a store of the signatures in the ConfigMaps that an operator has listed: typed
// or unstructured, single objects or lists. It skips objects that hold none.
func ObjectStore[T any](objects ...T) (Store, error) {
	decoded, err := sitefile.FromGo(objects)
	if err != nil {
		return nil, err
	}
	return signing.ReadConfigMaps(decoded.Objects())
}

func loadFile(path string) (Store, error) {
	file, err := sitefile.Read(path, sitefile.MaxFileSize)
	if err != nil {
		return nil, err
	}
	return parseFile(file)
}

func parseFile(file []byte) (Store, error) {
	const wanted = "want a binary signed message, as gpg --sign writes"
	switch {
	case pgp.IsMessage(file):
		return singleSignature(file), nil
	case pgp.IsDetached(file):
		return nil, errors.New("it is a detached signature: " + wanted)
	case pgp.IsKeyring(file):
		return nil, errors.New("it is a key: " + wanted)
	case bytes.HasPrefix(bytes.TrimSpace(sitefile.Text(file)), []byte("-----BEGIN PGP")):
		return nil, errors.New("it is armoured: " + wanted)
	}
	objects, err := sitefile.ParseObjects(file)
	if err != nil {
		return nil, err
	}
	// What oc prints for a cluster without signatures has "items", and no object.
	isEmptyList := len(objects) == 0 && bytes.Contains(sitefile.Text(file), []byte("items"))
	if !isEmptyList && !slices.ContainsFunc(objects, func(o sitefile.Value) bool { return o.Kind() == "ConfigMap" }) {
		return nil, errors.New("it is not a signature, and holds no ConfigMap")
	}
	return signing.ReadConfigMaps(objects)
}

// singleSignature is a file that does not say which digest it is for.
type singleSignature []byte

func (s singleSignature) Signatures(context.Context, digest.Digest) ([][]byte, error) {
	return [][]byte{s}, nil
}

// multiStore returns what all its stores hold, and the first of their errors.
type multiStore []Store

func (m multiStore) Signatures(ctx context.Context, d digest.Digest) (all [][]byte, first error) {
	for _, store := range m {
		signatures, err := store.Signatures(ctx, d)
		all, first = append(all, signatures...), cmp.Or(first, err)
	}
	return all, first
}

// storeDirectoryOf returns the directory that has a digest's signatures in a store's layout.
func storeDirectoryOf(d digest.Digest) string { return strings.Replace(string(d), ":", "=", 1) }

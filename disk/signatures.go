package disk

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

// maxSignatureBytes bounds all the files that are read for one digest.
const maxSignatureBytes = 16 << 20

var errTooManySignatureBytes = invalid("the files of signatures are larger than the limit of %d MiB in all", maxSignatureBytes>>20)

// signatureFolders returns where oc-mirror and oc put signatures, below a folder.
func signatureFolders(f folder, entries []entry) (folders []folder) {
	if hasDirectory(entries, workingDir) {
		folders = append(folders, f.sub(workingDir, "signatures"), f.sub(workingDir, "cluster-resources"))
	}
	if hasDirectory(entries, "config") && hasDirectory(entries, "v2") {
		folders = append(folders, f.sub("config"))
	}
	return folders
}

// Signatures returns the OpenPGP signatures of a digest that oc-mirror's working-dir and oc's config
// directory hold, as files or in ConfigMaps. They are not verified: this makes a Provider a Store for
// package signature. Having none is no error. With an error, it returns those that it could read.
func (p *Provider) Signatures(ctx context.Context, d digest.Digest) ([][]byte, error) {
	if d.Validate() != nil {
		return nil, fmt.Errorf("%w: %s is not a digest", metadata.ErrInvalidReference, printable.Quote(string(d)))
	}
	// The push unpacks an archive over the working-dir beside it, so the archive's signature is the one that counts.
	archived := slices.DeleteFunc(slices.Clone(p.store.signatures), func(f folder) bool { return !isArchiveTar(f.tree) })
	if signatures, err := p.store.signaturesIn(ctx, archived, d); len(signatures) > 0 || err != nil {
		return signatures, err
	}
	return p.store.signaturesIn(ctx, p.store.signatures, d)
}

func (s *store) signaturesIn(ctx context.Context, folders []folder, d digest.Digest) (all signing.Distinct, first error) {
	room := int64(maxSignatureBytes)
	for _, f := range folders {
		entries, err := f.list()
		first = cmp.Or(first, err)
		for _, e := range entries {
			if err := s.usable(ctx); err != nil {
				return all, err
			}
			signatures, err := readSignatures(ctx, f, e.name, d, &room)
			if err != nil {
				first = cmp.Or(first, fmt.Errorf("%s: %w", f.sub(e.name), err))
			}
			if err := all.Add(signatures...); err != nil {
				return all, err
			}
		}
	}
	return all, first
}

// readSignatures returns a digest's signatures in one file, if its name says that it may have any. The file's size
// is subtracted from room.
func readSignatures(ctx context.Context, in folder, name string, d digest.Digest, room *int64) ([][]byte, error) {
	isConfigMap := signing.IsConfigMapFile(name, d)
	if !isConfigMap && (!strings.HasSuffix(name, signing.DigestKey(d)) || strings.HasPrefix(name, ".")) {
		return nil, nil
	}
	f, err := in.stat(name)
	if err != nil {
		return nil, err
	}
	*room -= min(f.size, sitefile.MaxFileSize)
	if *room < 0 {
		return nil, errTooManySignatureBytes
	}
	if !isConfigMap {
		signature, err := f.read("signature", signing.MaxSignatureSize)
		if err != nil {
			return nil, err
		}
		return [][]byte{signature}, nil
	}
	text, err := f.read("ConfigMap", sitefile.MaxFileSize)
	if err != nil {
		return nil, err
	}
	return parseConfigMaps(ctx, text, d)
}

// parseConfigMaps leaves out empty values. With an error, it returns the signatures that it could read.
func parseConfigMaps(ctx context.Context, text []byte, d digest.Digest) ([][]byte, error) {
	objects, err := sitefile.ParseObjects(text)
	if err != nil {
		return nil, invalid("%s", reason(err))
	}
	configMaps, readErr := signing.ReadConfigMaps(objects)
	signatures, err := configMaps.Signatures(ctx, d)
	if readErr != nil {
		err = invalid("%s", reason(readErr))
	}
	return slices.DeleteFunc(signatures, func(signature []byte) bool { return len(signature) == 0 }), err
}

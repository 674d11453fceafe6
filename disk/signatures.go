package disk

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/kubeobject"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/simplesigning"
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
func (p *Provider) Signatures(ctx context.Context, d digest.Digest) (all [][]byte, first error) {
	if d.Validate() != nil {
		return nil, fmt.Errorf("%w: %s is not a digest", metadata.ErrInvalidReference, printable.Quote(string(d)))
	}
	key, room := d.Algorithm().String()+"-"+d.Encoded(), int64(maxSignatureBytes)
	for _, f := range p.store.signatures {
		entries, err := f.list()
		first = cmp.Or(first, err)
		for _, e := range entries {
			if err := p.store.usable(ctx); err != nil {
				return all, err
			}
			signatures, err := readSignatures(f, e.name, key, &room)
			if err != nil {
				first = cmp.Or(first, fmt.Errorf("%s: %w", f.sub(e.name), err))
			}
			for _, signature := range signatures {
				if slices.ContainsFunc(all, func(other []byte) bool { return bytes.Equal(other, signature) }) {
					continue
				}
				if len(all) == simplesigning.MaxSignatures {
					return all, invalid("there are more than the limit of %d signatures", len(all))
				}
				all = append(all, signature)
			}
		}
	}
	return all, first
}

// readSignatures returns the signatures in one file, if its name says that it may have any for a digest. key is the
// digest with a dash for its colon. The file's size is subtracted from room.
func readSignatures(in folder, name, key string, room *int64) ([][]byte, error) {
	// oc shortens the digest in the names of its files to 16 hex digits.
	ocName := "signature-" + key[:len("sha256-")+16]
	isConfigMap := kubeobject.HasExtension(name) && (strings.HasPrefix(name, ocName) || strings.HasPrefix(name, "signature-configmap."))
	if !isConfigMap && (!strings.HasSuffix(name, key) || strings.HasPrefix(name, ".")) {
		return nil, nil
	}
	f, err := in.stat(name)
	if err != nil {
		return nil, err
	}
	if *room -= min(f.size, kubeobject.MaxFileSize); *room < 0 {
		return nil, errTooManySignatureBytes
	}
	if !isConfigMap {
		signature, err := f.read("signature", simplesigning.MaxSize)
		if err != nil {
			return nil, err
		}
		return [][]byte{signature}, nil
	}
	text, err := f.read("ConfigMap", kubeobject.MaxFileSize)
	if err != nil {
		return nil, err
	}
	return parseConfigMaps(text, key)
}

func parseConfigMaps(text []byte, key string) (signatures [][]byte, _ error) {
	objects, err := kubeobject.Parse(text)
	if err != nil {
		return nil, invalid("%s", reason(err))
	}
	for _, object := range objects {
		configMap, err := kubeobject.Decode[struct {
			BinaryData map[string][]byte `json:"binaryData"`
		}](object)
		for _, name := range slices.Sorted(maps.Keys(configMap.BinaryData)) {
			if signature := configMap.BinaryData[name]; strings.HasPrefix(name, key) && len(signature) > 0 {
				signatures = append(signatures, signature)
			}
		}
		if err != nil {
			return signatures, invalid("its binaryData cannot be read: %s", reason(err))
		}
	}
	return signatures, nil
}

package disk

import (
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/oci"
)

// digestFileName allows for file systems that have no colon, where each tool puts a character of its own.
var digestFileName = regexp.MustCompile(`^(sha\d+)\D([0-9a-f]+)$`)

func parseDigestFileName(name string) (digest.Digest, bool) {
	match := digestFileName.FindStringSubmatch(name)
	if match == nil {
		return "", false
	}
	d := digest.NewDigestFromEncoded(digest.Algorithm(match[1]), match[2])
	return d, d.Validate() == nil
}

// fileRepository is one repository of what oc writes with --to-dir: v2/PATH/{manifests,blobs}.
type fileRepository struct {
	folder
	// manifests and blobs have the names of their files, below the folder.
	manifests, blobs map[digest.Digest]string
	tagFiles         map[string]entry
}

func (s *store) addFileRepository(f folder) (holdsImages bool, err error) {
	r := &fileRepository{folder: f, tagFiles: map[string]entry{}}
	var others []entry
	if r.blobs, _, err = listByDigest(f, "blobs"); err != nil {
		return false, err
	}
	if r.manifests, others, err = listByDigest(f, "manifests"); err != nil || len(r.manifests)+len(r.blobs) == 0 {
		return false, err
	}
	for _, e := range others {
		if !e.kind.IsDir() && validTag.MatchString(e.name) && !strings.HasSuffix(e.name, ".download") {
			r.tagFiles[e.name] = e
		}
	}
	if len(r.tagFiles) == 0 {
		s.faults.suspect("%s has no tags: they are symbolic links, which a FAT drive cannot hold, so name the image as NAME@DIGEST", f)
		for _, d := range slices.Sorted(maps.Keys(r.manifests)) {
			s.unnamed = append(s.unnamed, unnamedImage{d, r, f})
		}
	}
	s.hashed = append(s.hashed, f.sub("blobs"), f.sub("manifests"))
	s.holders, s.repositories = append(s.holders, r), append(s.repositories, namedRepository{fileRepositoryPath(f), r})
	return true, nil
}

func listByDigest(f folder, dir string) (names map[digest.Digest]string, others []entry, err error) {
	entries, err := f.sub(dir).list()
	names = map[digest.Digest]string{}
	for _, e := range entries {
		if d, ok := parseDigestFileName(e.name); ok {
			names[d] = path.Join(dir, e.name)
		} else {
			others = append(others, e)
		}
	}
	return names, others, err
}

// fileRepositoryPath returns what follows v2/, or oc's default if the folder was moved out of there.
func fileRepositoryPath(f folder) string {
	if _, below, ok := strings.Cut("/"+f.dir, "/v2/"); ok {
		return below
	}
	whole := "/" + filepath.ToSlash(f.path())
	if i := strings.LastIndex(whole, "/v2/"); i >= 0 {
		return whole[i+len("/v2/"):]
	}
	return sharedRepository
}

func (r *fileRepository) copies(w want) ([]file, error) {
	names := r.blobs
	if w.isManifest() {
		names = r.manifests
	}
	name, ok := names[w.digest]
	if !ok {
		return nil, nil
	}
	f, err := r.stat(name)
	if err != nil {
		return nil, unlessAbsent(err)
	}
	return []file{f}, nil
}

func (r *fileRepository) hasManifest(d digest.Digest) bool { return r.manifests[d] != "" }

// resolve reads a symbolic link's target as a digest. A copy of the directory may have a file in the
// link's place, with the manifest itself or with the link's target.
func (r *fileRepository) resolve(tag string) ([]target, error) {
	e, ok := r.tagFiles[tag]
	if !ok {
		return nil, nil
	}
	f, err := r.stat("manifests", tag)
	if e.kind == fs.ModeSymlink {
		linked, _ := r.tree.readLink(r.sub("manifests", tag).dir) // A broken link has failed above too.
		if d, ok := parseDigestFileName(path.Base(linked)); ok {
			if err != nil && r.hasManifest(d) {
				f, _ = r.stat(r.manifests[d]) // The link cannot be followed, so take the manifest's time.
			}
			return []target{{digest: d, modified: f.modified, in: r.tree}}, nil
		}
	}
	if err != nil {
		return nil, unlessAbsent(err)
	}
	raw, err := f.read("manifest", oci.MaxManifestSize)
	if err != nil {
		return nil, err
	}
	d, isTarget := parseDigestFileName(path.Base(string(raw)))
	if !isTarget {
		d = digest.FromBytes(raw)
	}
	if isTarget || r.hasManifest(d) {
		return []target{{digest: d, modified: f.modified, in: r.tree}}, nil
	}
	return nil, mismatch("copy of the tag's manifest", r.tree)
}

func (r *fileRepository) tags() ([]string, error) { return slices.Collect(maps.Keys(r.tagFiles)), nil }

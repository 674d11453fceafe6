package signature

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

const (
	maxDirectoryDepth       = 4
	maxFilesSearched        = 10_000
	maxRepositoriesSearched = 2000
)

var (
	// toolDirectory matches where oc and oc-mirror put signatures. The rest of a mirror is not
	// searched, since it may have millions of files.
	toolDirectory = regexp.MustCompile(`^(config|working-dir|cluster-resources|signatures|oc-mirror-workspace|results-\d+|release-signatures)$`)
	numberedFile  = regexp.MustCompile(`^signature-\d+$`)
)

// directoryStore is a directory's path.
type directoryStore string

func (dir directoryStore) Signatures(ctx context.Context, d digest.Digest) ([][]byte, error) {
	search := directorySearch{digest: d}
	search.visitDirectory(ctx, string(dir), 0)
	if len(search.signatures) == 0 {
		search.visitRepositories(ctx, string(dir))
	}
	return search.signatures, search.err
}

// directorySearch goes on past a file that it cannot read, since another may have the signature.
type directorySearch struct {
	digest     digest.Digest
	searched   int
	signatures signing.Distinct
	// isFull ends the search: a signature did not fit.
	isFull bool
	// err is the first failure.
	err error
}

func (s *directorySearch) fail(path string, err error) {
	if err != nil {
		s.err = cmp.Or(s.err, inFile(path, err))
	}
}

func (s *directorySearch) visitDirectory(ctx context.Context, dir string, depth int) {
	entries, err := os.ReadDir(dir)
	s.fail(dir, err)
	key, storeDirectory := signing.DigestKey(s.digest), storeDirectoryOf(s.digest)
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		isDocument := sitefile.IsYAMLOrJSON(name)
		isSignature := !isDocument && (numberedFile.MatchString(name) || strings.Contains(name, key))
		isSearched := depth < maxDirectoryDepth && (toolDirectory.MatchString(name) || strings.HasSuffix(name, storeDirectory))
		if strings.HasPrefix(name, ".") || !isDocument && !isSignature && !isSearched {
			continue
		}
		if s.isFull {
			return
		}
		s.searched++
		if s.searched > maxFilesSearched {
			s.fail(dir, fmt.Errorf("it has more than the limit of %d files to search", maxFilesSearched))
			return
		}
		if err := ctx.Err(); err != nil {
			s.fail(dir, err)
			return
		}
		switch info, err := os.Stat(path); { // A mounted ConfigMap's files are links.
		case err != nil:
			s.fail(path, err)
		case info.IsDir() && isSearched:
			s.visitDirectory(ctx, path, depth+1)
		case info.Mode().IsRegular() && isDocument:
			s.fail(path, s.addDocument(ctx, path))
		case info.Mode().IsRegular() && isSignature:
			s.fail(path, s.addSignature(path))
		}
	}
}

// visitRepositories looks below the top of a store, which keeps each digest's directory under its repository's path.
// Any directory could be part of such a path, so it tries the shallow ones first, and gives up in silence.
func (s *directorySearch) visitRepositories(ctx context.Context, top string) {
	dirs := []string{top}
	for i := 0; i < min(len(dirs), maxRepositoriesSearched) && ctx.Err() == nil; i++ {
		entries, _ := os.ReadDir(dirs[i]) // Nothing says that it has signatures.
		for _, entry := range entries {
			name, path := entry.Name(), filepath.Join(dirs[i], entry.Name())
			switch {
			case !entry.IsDir(), strings.HasPrefix(name, "."):
			case strings.HasSuffix(name, storeDirectoryOf(s.digest)):
				s.visitDirectory(ctx, path, maxDirectoryDepth)
			case !strings.Contains(name, "="):
				dirs = append(dirs, path)
			}
		}
	}
	s.fail(top, ctx.Err())
}

func (s *directorySearch) add(signatures ...[]byte) error {
	err := s.signatures.Add(signatures...)
	s.isFull = err != nil
	return err
}

func (s *directorySearch) addSignature(path string) error {
	signature, err := sitefile.Read(path, signing.MaxSignatureSize)
	if err != nil {
		return err
	}
	return s.add(signature)
}

// addDocument parses only a file that seems to have a signature of the digest, so that a broken one
// is reported and an unrelated one is not.
func (s *directorySearch) addDocument(ctx context.Context, path string) error {
	file, err := sitefile.Read(path, sitefile.MaxFileSize)
	if err != nil {
		return err
	}
	text := sitefile.Text(file)
	mentionsDigest := bytes.Contains(text, []byte("binaryData")) && bytes.Contains(text, []byte(signing.DigestKey(s.digest)))
	if !mentionsDigest && !signing.IsConfigMapFile(filepath.Base(path), s.digest) {
		return nil
	}
	store, err := parseFile(file)
	if err != nil {
		return err
	}
	signatures, err := store.Signatures(ctx, s.digest)
	return cmp.Or(s.add(signatures...), err)
}

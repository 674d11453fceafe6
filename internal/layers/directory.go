package layers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

// Extract writes the files that match any of the patterns under dir, and returns their names. No file appears under
// its own name until all have been verified.
func Extract(ctx context.Context, img *metadata.Image, dir string, patterns []string) (names []string, err error) {
	globs, err := parseGlobs(patterns)
	if err != nil {
		return nil, err
	}
	store := &stagingStore{copyContent: func(w io.Writer, content io.Reader) error {
		_, err := io.Copy(w, content)
		return err
	}}
	im, err := newImage(img, store)
	if err != nil {
		return nil, err
	}
	if err := store.open(dir); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.staging.Close()) }()

	matched, err := im.match(ctx, globs, "")
	if err != nil {
		return nil, err
	}
	found, err := im.fetch(ctx, matched)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, im.pathError(strings.Join(patterns, " "), fs.ErrNotExist)
	}
	names = slices.Sorted(maps.Keys(found))
	if err := store.publish(ctx, names, found); err != nil {
		return nil, err
	}
	return names, nil
}

// ExtractProgram writes the file at name to dir, as an executable called saveAs. copyContent writes its
// content, and may be called again for another copy. The file appears only once it has been verified.
func ExtractProgram(ctx context.Context, img *metadata.Image, name, dir, saveAs string, copyContent func(io.Writer, io.Reader) error) (err error) {
	store := &stagingStore{copyContent: copyContent, mode: 0o755}
	im, err := newImage(img, store)
	if err != nil {
		return err
	}
	if err := store.open(dir); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, store.staging.Close()) }()
	found, err := im.fetch(ctx, map[string]urgency{name: required})
	if err != nil {
		return err
	}
	return store.publish(ctx, []string{saveAs}, map[string]file{saveAs: found[name]})
}

// stagingStore holds files in a temporary directory until they are verified. They are named by fileID, so that no
// path from the image is used before then.
type stagingStore struct {
	copyContent func(io.Writer, io.Reader) error
	// mode, if set, replaces each file's own.
	mode fs.FileMode

	staging *sitefile.Staging
}

func (s *stagingStore) open(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil { //nolint:gosec // The umask decides, as for tar.
		return err
	}
	s.staging, err = sitefile.NewStaging(dir)
	return err
}

func (s *stagingStore) path(id fileID) string { return fmt.Sprintf("%d-%d", id.layer, id.entry) }

func (s *stagingStore) keep(f file, _ string, content io.Reader) error {
	return s.write(s.path(f.id), f, content)
}

func (s *stagingStore) write(path string, f file, content io.Reader) error {
	out, err := s.staging.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, cmp.Or(s.mode, f.mode|0o600))
	if err != nil {
		return err
	}
	return errors.Join(s.copyContent(out, content), out.Close())
}

// drop ignores errors, since the whole staging directory is removed in the end.
func (s *stagingStore) drop(id fileID) { _ = s.staging.Remove(s.path(id)) }

func (s *stagingStore) final() bool { return false }

// publish moves files to their names. A file with several names is copied for all but the last.
func (s *stagingStore) publish(ctx context.Context, names []string, files map[string]file) error {
	uses, total := map[fileID]int{}, int64(0)
	for _, name := range names {
		if _, err := filepath.Localize(name); err != nil {
			return fmt.Errorf("%s is not a file name that this system takes", printable.Quote(name))
		}
		uses[files[name].id]++
		total += files[name].size
		if total > maxUnpackedSize {
			return fmt.Errorf("with a copy for each link, the files are larger than the limit of %d GiB", maxUnpackedSize>>30)
		}
	}
	for done, name := range names {
		f := files[name]
		uses[f.id]--
		if err := s.place(ctx, name, f, uses[f.id] > 0); err != nil {
			// The cause's own text would show the image's path unescaped.
			return fmt.Errorf("writing %s, after %s: %w", printable.Quote(name), printable.Count(done, "other file"), innermost(err))
		}
	}
	return nil
}

func (s *stagingStore) place(ctx context.Context, name string, f file, neededAgain bool) error {
	if neededAgain && ctx.Err() != nil { // Only a copy takes time.
		return ctx.Err()
	}
	staged := s.path(f.id)
	if neededAgain {
		original, err := s.staging.Open(staged)
		if err != nil {
			return err
		}
		defer original.Close()
		staged += "-copy"
		if err := s.write(staged, f, original); err != nil {
			return err
		}
	}
	return s.staging.Publish(staged, filepath.FromSlash(name))
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

package disk

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	maxSearchDepth   = 8
	maxSearchEntries = 50_000
	maxTars          = 1000
	// maxPadding is the size of the record that GNU tar fills up with zeros.
	maxPadding = 10 << 10
)

var (
	errTooManyEntries = fmt.Errorf("it has more than the limit of %d files to search: name the archives or their own directory", maxSearchEntries)
	errTooManyTars    = fmt.Errorf("there are more than the limit of %d tars", maxTars)
)

func isPastLimit(err error) bool {
	return errors.Is(err, errTooManyEntries) || errors.Is(err, errTooManyTars) || errors.Is(err, errIndexFull) || errors.Is(err, errTooManyRepositories)
}

// search finds what the paths hold, and adds it to a store.
type search struct {
	store *store
	// parts are the tars and directories that are, or are part of, oc-mirror's archives.
	parts []*run
	// tars are those that were added, so that one that is named twice counts once.
	tars []fs.FileInfo
	// found counts the places that hold images, and skipped says why some files do not.
	found   int
	skipped []string

	// searched counts one path's entries, and room is what is left of maxIndexBytes.
	searched, room int
}

// addPath adds a path that the caller named, which must hold images.
func (s *search) addPath(name string) error {
	s.skipped, s.searched = nil, 0
	info, err := os.Stat(name)
	switch {
	case err != nil:
	case info.IsDir():
		err = s.addDirectory(name)
	case info.Mode().IsRegular():
		var opened *os.File
		if opened, err = os.OpenFile(name, readOnly, 0); err == nil {
			err = s.addFile(name, opened)
			s.noteNeighbours(name)
		}
	default:
		err = fmt.Errorf("it is %s, which cannot be read in place: want a file or a directory", describeMode(info.Mode()))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", printable.Short(name), withoutPath(err))
	}
	return nil
}

// noteNeighbours finds the files beside a tar that the push would take for tars, since it is given the directory.
func (s *search) noteNeighbours(tar string) {
	entries, _ := os.ReadDir(filepath.Dir(tar)) // Only the tar was asked for.
	for _, e := range entries {
		if path := filepath.Join(filepath.Dir(tar), e.Name()); unpackedByPush.MatchString(e.Name()) && !slices.Contains(s.store.takenForTars, path) {
			s.store.takenForTars = append(s.store.takenForTars, path)
		}
	}
}

func (s *search) addDirectory(name string) error {
	root, err := os.OpenRoot(name)
	if err != nil {
		return err
	}
	s.store.opened = append(s.store.opened, root)
	top, foundBefore := folder{directory{root}, "."}, s.found
	partsBefore, storageBefore := len(s.parts), len(s.store.storageTops())
	if err := s.visit(top, nil, 0); err != nil || s.found > foundBefore {
		if len(s.parts) > partsBefore && slices.ContainsFunc(s.store.storageTops()[storageBefore:], isCache) {
			s.store.warnings.add(top.String() + " has both archives and oc-mirror's cache, which can supply what the archives lack: to judge the archives, open only them")
		}
		return err
	}
	if len(s.skipped) > 0 {
		return errors.New("it holds no images that can be read: " + printable.SomeClauses(s.skipped))
	}
	entries, _ := top.list() // visit has reported any error.
	return describeOther(entries)
}

// addFile adds a tar, and closes a file that is of no use.
func (s *search) addFile(name string, opened *os.File) error {
	info, err := opened.Stat()
	if err == nil && slices.ContainsFunc(s.tars, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		s.found++
		return opened.Close()
	}
	if err == nil {
		err = s.addTar(name, opened, info.Size())
	}
	if err != nil {
		_ = opened.Close()
		return err
	}
	s.store.opened = append(s.store.opened, opened)
	s.tars = append(s.tars, info)
	if len(s.tars) > maxTars {
		return errTooManyTars
	}
	return nil
}

func (s *search) addTar(name string, content io.ReaderAt, size int64) error {
	start := make([]byte, min(size, blockSize))
	if _, err := content.ReadAt(start, 0); err != nil {
		return err
	}
	part := newPart(name)
	// A numbered tar may have no entries, or too little may be left of it to tell what it is.
	isBlank := part.isNumbered() && (mayBeCutHeader(start) || bytes.Equal(start, make([]byte, blockSize)))
	if err := checkIsTar(start); err != nil && !isBlank {
		return err
	}
	roomBefore := s.room
	t, err := indexTar(name, content, size, &s.room)
	if err != nil {
		return err
	}
	if isBlank && t.trailing > 0 {
		t.damage = "starts with zeros, as a copy that was not finished may"
	}
	top, _ := t.list(".") // A tar's index is in memory.
	if err := checkIsReadable(t, top); err != nil {
		return err
	}
	foundBefore, signaturesBefore := s.found, len(s.store.signatures)
	if err := s.visit(folder{t, "."}, part, 0); err != nil {
		return err
	}
	switch {
	case len(part.storage.tops) > 0, slices.ContainsFunc(top, isArchiveEntry), isBlank, part.isNumbered() && t.damage != "":
		part.noteTar(t)
		s.parts, s.found = append(s.parts, part), s.found+1
	case s.found > foundBefore, len(s.store.signatures) > signaturesBefore:
	case t.damage != "":
		return &failure{class: cmp.Or(t.readErr, metadata.ErrInvalidContent), text: "it " + t.damage}
	default:
		s.room = roomBefore
		return describeOther(top)
	}
	if t.damage != "" {
		s.store.faults.addFailure(nameOf(t)+" "+t.damage, t.readErr, adviceFor(t))
	} else if t.trailing > maxPadding {
		s.store.faults.suspect("%s has %d bytes after its end marker, as a copy that was not finished may", nameOf(t), t.trailing)
	}
	return nil
}

func adviceFor(damaged tree) string {
	if isArchiveTar(damaged) {
		return copyArchiveAgain
	}
	return copyAgain
}

// visit adds what is at and below a folder. part is the tar or the unpacked archive that it is in, or nil.
func (s *search) visit(f folder, part *run, depth int) error {
	entries, err := f.list()
	if err != nil {
		return err
	}
	if part == nil && hasDirectory(entries, "docker") && slices.ContainsFunc(entries, isConfiguration) {
		part = newRun(f.path(), f.String())
		s.parts = append(s.parts, part)
	}
	// The history file beside oc-mirror's tars also lists the blobs in those tars, so only a history from inside an
	// archive shows what was left out.
	if part != nil && (depth == 0 || slices.ContainsFunc(entries, isConfiguration)) {
		part.readTop(f, entries)
	}
	holdsImages, err := s.addFormat(f, entries, part)
	if err != nil {
		return err
	}
	if holdsImages {
		s.found++
	}
	if err := checkIsKnown(f, entries); err != nil && !holdsImages && part == nil {
		return err
	}
	s.store.signatures = append(s.store.signatures, signatureFolders(f, entries)...)
	if part == nil {
		s.noteFailedRun(f, entries)
	}
	for _, e := range entries {
		if part == nil && unpackedByPush.MatchString(e.name) {
			s.store.takenForTars = append(s.store.takenForTars, f.sub(e.name).path())
		}
		if isIgnored(f, e.name) || holdsImages && slices.Contains([]string{"blobs", "manifests", "repositories"}, e.name) {
			continue
		}
		if err := s.visitEntry(f, e, part, depth); isPastLimit(err) {
			return err
		} else if err != nil {
			s.skip(f.sub(e.name), e, err)
		}
	}
	return nil
}

func (s *search) visitEntry(f folder, e entry, part *run, depth int) error {
	inDirectory, isOnDisk := f.tree.(directory)
	if e.kind.IsDir() && depth == maxSearchDepth || !e.kind.IsDir() && !isOnDisk {
		return nil
	}
	s.searched++
	if s.searched > maxSearchEntries {
		return errTooManyEntries
	}
	if e.kind.IsDir() {
		return s.visit(f.sub(e.name), part, depth+1)
	}
	found, err := f.stat(e.name)
	if err != nil {
		return err
	}
	opened, err := inDirectory.openFile(found.name)
	if err != nil {
		return err
	}
	return s.addFile(f.sub(e.name).path(), opened)
}

// skip records why an entry was of no use. A drive holds other things too, so only what looks like
// part of a mirror, or could not be read, gets a warning.
func (s *search) skip(at folder, e entry, err error) {
	text := fmt.Sprintf("%s was skipped: %s", at, reason(err))
	isNamedAsTar := strings.Contains(e.name, ".tar") || strings.HasSuffix(e.name, ".tgz")
	isNoTar := errors.Is(err, errNotTar) || errors.Is(err, errEmpty)
	mayHoldImages := isNamedAsTar || e.kind.IsDir()
	switch {
	case isUnreadable(err) && mayHoldImages:
		s.store.faults.addFailure(text, err, "")
		s.found++
		if part := newPart(at.path()); part.isNumbered() {
			part.isDamaged, s.parts = true, append(s.parts, part) // It is not absent.
		}
	case isNamedAsTar && strings.Contains(e.name, "mirror_") && !errors.Is(err, errNotTar), numberedTar.MatchString(e.name):
		s.store.faults.add(adviceForSkipped(err), "%s", text)
	case isNoTar && !strings.HasSuffix(e.name, ".tar"):
		return
	default:
		s.store.faults.passedOver = append(s.store.faults.passedOver, text)
	}
	s.skipped = append(s.skipped, text)
}

// adviceForSkipped is empty if the error itself says what to do.
func adviceForSkipped(err error) string {
	if errors.Is(err, errNotTar) || errors.Is(err, errEmpty) {
		return copyArchiveAgain
	}
	return ""
}

// noteFailedRun explains a working-dir that has no tar beside it. A run in which any image fails writes none, and has
// by then deleted those of the run before.
func (s *search) noteFailedRun(f folder, entries []entry) {
	if !hasDirectory(entries, workingDir) || slices.ContainsFunc(entries, func(e entry) bool { return strings.Contains(e.name, ".tar") }) {
		return
	}
	logs := f.sub(workingDir, "logs")
	text := f.String() + " has oc-mirror's working-dir and no tar, as a run that has failed leaves it: see the logs in " + logs.String()
	listed, _ := logs.list() // The directory is named all the same.
	for _, e := range listed {
		if strings.HasPrefix(e.name, "mirroring_errors") {
			text = f.String() + " has no tar, since oc-mirror has failed: " + logs.sub(e.name).String() + " says why"
		}
	}
	s.skipped = append(s.skipped, text)
	s.store.faults.passedOver = append(s.store.faults.passedOver, text)
}

// addFormat adds a folder, if it is the top of one of the formats.
func (s *search) addFormat(f folder, entries []entry, part *run) (holdsImages bool, err error) {
	switch {
	case isStorage(f, entries):
		added, err := s.store.addStorage(f)
		if part != nil {
			part.storage.add(added)
		} else {
			s.store.storage.loose = append(s.store.storage.loose, added)
		}
		return true, err
	case isLayout(f, entries):
		return true, s.store.addLayout(f, &s.room)
	case hasDirectory(entries, "manifests"), hasDirectory(entries, "blobs"):
		return s.store.addFileRepository(f)
	}
	return false, nil
}

// isIgnored is true of what systems leave on a drive, and of oc-mirror's working directory, whose
// layouts are conversions with other digests.
func isIgnored(in folder, name string) bool {
	switch name {
	case "lost+found", "System Volume Information", "$RECYCLE.BIN", "__MACOSX", workingDir:
		return true
	case ".oc-mirror":
		return false
	case ".cache":
		return filepath.Base(in.path()) != ".oc-mirror"
	}
	return strings.HasPrefix(name, ".")
}

package mirror

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/userfile"
)

const dropInDirectory = "registries.conf.d"

// rulesMarker finds the keys that hold rules, in a file that does not parse.
var rulesMarker = regexp.MustCompile(`(?m)^\s*\[+\s*registry\b|(^\s*|")` +
	`(image(Digest|Tag)Mirrors|repositoryDigestMirrors|image(Digest|Content)Sources|registries\.conf)"?\s*:`)

var (
	// leftOver is a hidden file, or an editor's or a package manager's copy of one that is in force.
	leftOver    = regexp.MustCompile(`^\.|~$|\.(bak|backup|old|orig|rpmnew|rpmsave|dpkg-\w+)$`)
	likelyRules = regexp.MustCompile(`\.(ya?ml|json|conf)$`)
)

// Load reads rules from files, in any format that [Parse] reads, and from directories.
//
// A directory is read in name order, and its backups and files in no known format are skipped. Of its
// subdirectories only registries.conf.d is read. Among registries.conf files, a later one's entry
// replaces an earlier one's with the same prefix, so name the main file before its drop-ins.
func Load(paths ...string) ([]Rule, error) {
	var c collector
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		load := c.loadFile
		if info.IsDir() {
			load = c.loadDirectory
		}
		if err := load(path); err != nil {
			return nil, err
		}
	}
	return c.rules(), nil
}

func (c *collector) loadFile(path string) error {
	data, err := userfile.Read(path, maxFileSize)
	if err != nil {
		return err
	}
	return inFile(path, c.addFile(data))
}

func (c *collector) loadDirectory(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	// Among drop-ins a node reads only *.conf, so that a backup beside them has no effect.
	holdsDropIns := filepath.Base(dir) == dropInDirectory ||
		slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return filepath.Ext(e.Name()) == ".conf" })
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		info, err := os.Stat(path) // A mounted ConfigMap's files are links.
		switch {
		case leftOver.MatchString(e.Name()), errors.Is(err, fs.ErrNotExist) && !likelyRules.MatchString(e.Name()):
			continue
		case err != nil:
		case info.Mode().IsRegular():
			err = c.loadIfRules(path, holdsDropIns)
		case info.IsDir() && e.Name() == dropInDirectory:
			err = c.loadDirectory(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// loadIfRules skips a file that is not meant as rules, but not one that is and is broken.
func (c *collector) loadIfRules(path string, amongDropIns bool) error {
	data, err := userfile.Read(path, maxFileSize)
	if err != nil {
		return err
	}
	data, extension := userfile.TrimBOM(data), filepath.Ext(path)
	if amongDropIns && extension != ".conf" && isTOML(data) {
		return nil
	}
	err = c.addFile(data)
	if err == nil {
		return nil
	}
	_, unreadable := errors.AsType[unreadableError](err)
	isDropIn := extension == ".conf" && filepath.Base(filepath.Dir(path)) == dropInDirectory
	meantAsRules := isDropIn || extension != ".md" && rulesMarker.Match(data)
	if errors.Is(err, errUnknownFormat) || unreadable && !meantAsRules {
		return nil
	}
	return inFile(path, err)
}

func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	return invalid(fmt.Errorf("%s: %w", printable.Text(path), err))
}

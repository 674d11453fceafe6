package mirror

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/sitefile"
)

const dropInDirectory = "registries.conf.d"

// maxSearchedEntries bounds the search of a subdirectory for rules, since it may be a whole workspace.
const maxSearchedEntries = 2000

var (
	// backup is an editor's or a package manager's copy of a file that is in force.
	backup      = regexp.MustCompile(`~$|\.(bak|backup|old|orig|rpmnew|rpmsave|dpkg-\w+)$`)
	likelyRules = regexp.MustCompile(`\.(ya?ml|json|conf)$`)
)

// Load reads rules from files, in any format that [Parse] reads, and from directories.
//
// A directory is read in name order, and its backups and files in no known format are skipped. Of its
// subdirectories only registries.conf.d is read. Among registries.conf files, a later one's entry
// replaces an earlier one's with the same prefix, so name the main file before its drop-ins.
func Load(paths ...string) ([]Rule, error) { return new(Reader).Load(paths...) }

// Load is [Load] with warnings.
func (r *Reader) Load(paths ...string) ([]Rule, error) {
	c := &collector{reader: r}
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
	return c.result(nil)
}

func (c *collector) loadFile(path string) error {
	data, err := sitefile.Read(path, maxFileSize)
	if err != nil {
		return err
	}
	p := c.inFile(path)
	if err := p.addFile(data); err != nil {
		return invalid(p.withFile(err))
	}
	return nil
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
		case isHidden(e.Name()) && !(&file{path: path}).isDropIn(), errors.Is(err, fs.ErrNotExist) && !likelyRules.MatchString(e.Name()):
			continue
		case backup.MatchString(e.Name()):
			if err == nil && info.Mode().IsRegular() && fileMentionsRules(path) {
				c.inFile(path).warnf("it has a backup's name, and is not read")
			}
			continue
		case err != nil:
		case info.Mode().IsRegular():
			err = c.inFile(path).loadIfRules(holdsDropIns)
		case info.IsDir() && e.Name() == dropInDirectory:
			err = c.loadDirectory(path)
		case info.IsDir():
			c.warnOfRulesUnder(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

// loadIfRules loads a file of rules. It skips an unrelated file, but a broken file of rules is an error.
func (p position) loadIfRules(amongDropIns bool) error {
	data, err := sitefile.Read(p.file.path, maxFileSize)
	if err != nil {
		return err
	}
	text, extension := sitefile.Text(data), filepath.Ext(p.file.path)
	if amongDropIns && extension != ".conf" && isTOML(text) {
		if mentionsRules.Match(text) {
			p.warnf("beside *.conf files, a registries.conf under any other name is not read")
		}
		return nil
	}
	err = p.addFile(data)
	_, unreadable := errors.AsType[unreadableError](err)
	switch isDocumentation := extension == ".md"; {
	case err == nil:
	case !unreadable && !errors.Is(err, errUnknownFormat), unreadable && (p.file.isDropIn() || !isDocumentation && certainlyRules.Match(data)):
		return invalid(p.withFile(err))
	case !isDocumentation && p.file.warnings == 0 && (p.file.isRegistriesConf() || unreadable && textMentionsRules(text)):
		p.warnf("it seems to hold rules, but is not read: %v", err)
	}
	return nil
}

// warnOfRulesUnder warns of the first file with rules in a subdirectory, which is not read.
func (c *collector) warnOfRulesUnder(dir string) {
	searched := 0
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		path := filepath.Join(dir, filepath.FromSlash(name))
		searched++
		switch {
		case searched > maxSearchedEntries:
			return fs.SkipAll
		case err != nil, e.IsDir() && name != "." && isHidden(e.Name()):
			return fs.SkipDir
		case likelyRules.MatchString(name) && fileMentionsRules(path):
			c.inFile(path).warnf("it seems to hold rules, but subdirectories are not read: name this one too")
			return fs.SkipAll
		}
		return nil
	})
}

func fileMentionsRules(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, err := sitefile.Read(path, maxFileSize)
	return err == nil && textMentionsRules(sitefile.Text(data))
}

// textMentionsRules reports whether text seems to hold rules. It is false for a file too large to be rules, such
// as an archive. It ignores zero bytes, which lie between the letters of UTF-16 that has no byte-order mark.
func textMentionsRules(text []byte) bool {
	return len(text) <= maxFileSize && mentionsRules.Match(bytes.ReplaceAll(text, []byte{0}, nil))
}

package fbc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

const (
	// maxDocumentSize is several times the largest bundle that has been seen.
	maxDocumentSize = 32 << 20
	maxAliased      = 16 << 20
	// maxKept bounds the memory for what is kept, which is about a hundredth of a real catalog.
	maxKept  = 512 << 20
	readSize = 64 << 10
)

var (
	// ErrPastLimit is for a catalog that may be sound, and that is not read.
	ErrPastLimit        = errors.New("past the limit")
	errDocumentTooLarge = fmt.Errorf("a document is %w of %d MiB", ErrPastLimit, maxDocumentSize>>20)
	errTooMuchKept      = fmt.Errorf("its channels, bundles and images are %w of %d MiB", ErrPastLimit, maxKept>>20)
	// noDocument lets the last of a repeated key win everywhere, as it does for opm.
	noDocument = regexp.MustCompile(`\b\B`)
)

// File is one file of a catalog. Whether it counts depends on .indexignore files that may come later, so its
// fault is kept with it.
type File struct {
	reader    *Reader
	documents []Document
	ignores   []ignorePattern
	fault     error
}

// Reader reads the files of one catalog, one at a time. The zero value is ready.
type Reader struct{ kept int }

// ReadFile reads a file to its end or to its first fault. The error is only for a failure of the reader.
func (r *Reader) ReadFile(name string, content io.Reader) (*File, error) {
	f, source := &File{reader: r}, &meteredReader{reader: content}
	buffered := bufio.NewReaderSize(source, 4096)
	start, _ := buffered.Peek(buffered.Size()) // Reading will meet the error again.
	switch {
	case path.Base(name) == ignoreFile:
		f.ignores, f.fault = readIgnoreFile(buffered)
	case bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")):
		f.fault = f.readJSON(buffered, source)
	default:
		f.fault = f.readYAML(buffered, source)
	}
	if errors.Is(source.err, errDocumentTooLarge) {
		f.fault, source.err = fmt.Errorf("line %d: %w", source.lineOfStart+1, errDocumentTooLarge), nil
	}
	return f, source.err
}

func (f *File) readJSON(buffered io.Reader, source *meteredReader) error {
	lines := &lineCounter{}
	decoder := json.NewDecoder(io.TeeReader(&thinner{source: buffered}, lines))
	for {
		decoder.More() // This skips the white space before the document.
		unread := &lineCounter{}
		_, _ = io.Copy(unread, decoder.Buffered())
		line := lines.breaks - unread.breaks + 1
		source.startDocument(line - 1)

		var d Document
		err := decoder.Decode(&d)
		_, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("line %d: the file ends inside the object that starts here", line)
		case err != nil && !isMistyped:
			return fmt.Errorf("line %d: %s", line+linesBeforeFault(decoder.Buffered()), printable.Short(err.Error()))
		}
		if err := f.add(d, line, err); err != nil {
			return err
		}
	}
}

// linesBeforeFault counts the line breaks in a document before its syntax error.
func linesBeforeFault(document io.Reader) int {
	text, _ := io.ReadAll(document) // It is in memory.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(struct{}))); ok {
		return bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
	}
	return 0
}

func (f *File) readYAML(buffered io.Reader, source *meteredReader) error {
	return sitefile.StreamYAML(buffered, maxAliased, noDocument, func(document sitefile.Value, line int) error {
		source.startDocument(line)
		if !document.IsSet() {
			return nil
		}
		properties, _ := document.Field("properties").List()
		for _, p := range properties {
			if !keptProperties[p.Field("type").AsString()] {
				p.Take("value") // It need not be converted.
			}
		}
		d, err := sitefile.Decode[Document](document)
		return f.add(d, line, err)
	})
}

// add keeps a document of a known schema. Only there does it matter if a field has the wrong type.
func (f *File) add(d Document, line int, mistyped error) error {
	switch {
	case d.Schema == "":
		return fmt.Errorf("line %d: it is not an object with a schema", line)
	case !slices.Contains([]string{PackageSchema, ChannelSchema, BundleSchema, DeprecationsSchema}, d.Schema):
		return nil
	case mistyped != nil:
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](mistyped); ok {
			mistyped = fmt.Errorf("%s has a value of the wrong type", printable.Short(mismatch.Field))
		}
		return fmt.Errorf("line %d: %w", line, mistyped)
	}
	d.Line = line
	d.hasManifests = slices.ContainsFunc(d.Properties, func(p Property) bool { return p.Type == "olm.bundle.object" })
	d.Properties = slices.Clone(slices.DeleteFunc(d.Properties, func(p Property) bool { return !keptProperties[p.Type] }))
	if f.reader.kept += d.size(); f.reader.kept > maxKept {
		return errTooMuchKept
	}
	f.documents = append(f.documents, d)
	return nil
}

// Documents returns the documents of all the files that no .indexignore excludes, in the order of the files' names.
// The error is the first such file's fault.
func Documents(files map[string]*File) (documents []Document, err error) {
	ignores := map[string][]ignorePattern{}
	for name, f := range files {
		if len(f.ignores) > 0 {
			ignores[path.Dir(name)] = f.ignores
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if isIgnored(name, ignores) {
			continue
		}
		if fault := files[name].fault; fault != nil {
			return nil, fmt.Errorf("%s: %w", printable.Short(name), fault)
		}
		for _, d := range files[name].documents {
			d.File = name
			documents = append(documents, d)
		}
	}
	return documents, nil
}

// meteredReader bounds each document, and keeps the error that a parser may hide.
type meteredReader struct {
	reader      io.Reader
	sinceStart  int
	lineOfStart int
	err         error
}

func (r *meteredReader) startDocument(linesBefore int) { r.sinceStart, r.lineOfStart = 0, linesBefore }

func (r *meteredReader) Read(p []byte) (int, error) {
	if r.sinceStart > maxDocumentSize {
		r.err = errDocumentTooLarge
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.reader.Read(p[:min(len(p), readSize)])
	r.sinceStart += n
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

type lineCounter struct{ breaks int }

func (c *lineCounter) Write(p []byte) (int, error) {
	c.breaks += bytes.Count(p, []byte("\n"))
	return len(p), nil
}

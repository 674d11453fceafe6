package sitefile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/releasemeta/releasemeta/internal/printable"
)

const (
	// pieceSize is about how much YAML is parsed at a time. The parser needs thirty times its input in memory.
	pieceSize = 512 << 10
	// maxPiece is ten times the largest object that a cluster stores.
	maxPiece = 16 << 20
)

var (
	errPieceTooLarge = fmt.Errorf("it has an object that is larger than the limit of %d MiB", maxPiece>>20)
	startOfJSON      = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	topLevelKey      = regexp.MustCompile(`^\w+:`)
	startOfItem      = regexp.MustCompile(`^ *- `)
)

// StreamObjects gives visit the objects in what "oc get" prints, which may be hundreds of megabytes in one list. It
// also takes the output of several such commands with nothing between them. isList says that there was a list, which
// may have been empty.
func StreamObjects(stream io.Reader, visit func(Value)) (isList bool, err error) {
	text := bufio.NewReader(transform.NewReader(stream, unicode.BOMOverride(transform.Nop)))
	visitAll := func(parsed Value) {
		for found := range parsed.Walk() {
			if _, holdsItems := found.Items(); found.IsObject() && !holdsItems {
				visit(found)
			} else if found.IsObject() {
				isList = true
			}
		}
	}
	if start, _ := text.Peek(text.Size()); startOfJSON.Match(start) { // Reading will meet the error again.
		err = streamJSON(text, visitAll)
	} else {
		err = streamYAML(text, visitAll)
	}
	return isList, err
}

// jsonStream reads a list's items one at a time.
type jsonStream struct {
	*json.Decoder
	// source is refilled for each value, which bounds it.
	source *io.LimitedReader
	visit  func(Value)
}

func streamJSON(text io.Reader, visit func(Value)) error {
	source := &io.LimitedReader{R: text, N: maxPiece}
	s := jsonStream{json.NewDecoder(source), source, visit}
	for {
		opening, err := s.Token()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case opening == json.Delim('['):
			err = s.readItems()
		case opening == json.Delim('{'):
			err = s.readObject()
		case err == nil:
			err = errors.New("want an object")
		}
		switch {
		case source.N == 0:
			return errPieceTooLarge
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("not JSON: it is cut short")
		case err != nil:
			return fmt.Errorf("not JSON: near byte %d: %s", s.InputOffset(), printable.Short(err.Error()))
		}
	}
}

func (s jsonStream) readItems() error {
	for s.More() {
		var item any
		s.source.N = maxPiece
		if err := s.Decode(&item); err != nil {
			return err
		}
		s.visit(Value{item})
	}
	_, err := s.Token()
	return err
}

func (s jsonStream) readObject() error {
	fields := map[string]any{}
	for s.source.N = maxPiece; s.More(); {
		key, err := s.Token()
		var value any
		switch {
		case err != nil:
		case key != "items":
			err = s.Decode(&value)
		default:
			if value, err = s.Token(); value == json.Delim('[') {
				value, err = []any{}, s.readItems()
			}
		}
		if err != nil {
			return err
		}
		fields[fmt.Sprint(key)] = value
	}
	if _, err := s.Token(); err != nil {
		return err
	}
	s.visit(Value{fields})
	return nil
}

// yamlCutter finds the lines before which a stream can be cut into pieces that each parse.
type yamlCutter struct {
	// firstKey is the document's, and itemStart is how the items of its list start.
	firstKey, itemStart string
	isInItems           bool
}

// before returns whether a cut before a line is possible or needed, and what the next piece must then start with.
func (c *yamlCutter) before(line []byte) (may, must bool, start string) {
	if len(line) > 0 && line[0] == ' ' && c.itemStart != "" && !bytes.HasPrefix(line, []byte(c.itemStart)) {
		return false, false, "" // Most lines are these.
	}
	switch key, item := string(topLevelKey.Find(line)), string(startOfItem.Find(line)); {
	case bytes.HasPrefix(line, []byte("---")):
		*c = yamlCutter{}
		return true, false, ""
	case key != "":
		// A key that comes again is the next command's output.
		isNext := key == c.firstKey && (key == "apiVersion:" || key == "kind:")
		*c = yamlCutter{firstKey: cmp.Or(c.firstKey, key), isInItems: key == "items:"}
		return isNext, isNext, ""
	case c.isInItems && c.itemStart == "":
		c.itemStart = item
	case c.isInItems && item == c.itemStart:
		return true, false, "items:\n"
	}
	return false, false, ""
}

func streamYAML(text io.Reader, visit func(Value)) error {
	var piece []byte
	var cutter yamlCutter
	linesBefore := 0
	parse := func() error {
		parsed, err := Parse(piece, MaxFileSize, nil)
		if err != nil { // Parsing again below blank lines makes the error's line that of the file.
			_, err = Parse(append(bytes.Repeat([]byte("\n"), linesBefore), piece...), MaxFileSize, nil)
		}
		visit(parsed)
		return err
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxPiece)
	for number := 0; lines.Scan(); number++ {
		if may, must, start := cutter.before(lines.Bytes()); must || may && len(piece) >= pieceSize {
			if err := parse(); err != nil {
				return err
			}
			piece, linesBefore = append(piece[:0], start...), number-strings.Count(start, "\n")
		}
		if piece = append(append(piece, lines.Bytes()...), '\n'); len(piece) > maxPiece {
			return errPieceTooLarge
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errPieceTooLarge
	}
	if lines.Err() != nil {
		return lines.Err()
	}
	return parse()
}

// Package stamp writes a release's names into the placeholders that oc and the installer are built with.
package stamp

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Marker is a placeholder: NUL, a name, NUL, a run of X, NUL.
type Marker struct {
	// What names its value for people.
	What string
	name string
	xs   int
}

// The markers. Their bytes are put together at run time, so that no program that links this package has one.
var (
	Image        = Marker{"image", "_RELEASE_IMAGE_LOCATION_", 300}
	Version      = Marker{"version", "_RELEASE_VERSION_LOCATION_", 64}
	Architecture = Marker{"architecture", "_RELEASE_ARCHITECTURE_LOCATION_", 64}
)

// Bytes returns the marker as a program has it.
func (m Marker) Bytes() []byte {
	return []byte("\x00" + m.name + "\x00" + strings.Repeat("X", m.xs) + "\x00")
}

// Stamp is a value for a marker.
type Stamp struct {
	Marker
	Value string
}

// Check returns an error if the value, with the NUL that ends it, does not fit.
func (s Stamp) Check() error {
	if room := len(s.Bytes()) - 1; len(s.Value) > room || strings.Contains(s.Value, "\x00") {
		return fmt.Errorf("the release's %s does not fit in the program, which has room for %d bytes of text", s.What, room)
	}
	return nil
}

// Copy copies a program, and overwrites the start of the first occurrence of each stamp's marker with its
// value and a NUL. It returns the stamps whose markers were not found. They must have passed Check.
func Copy(w io.Writer, program io.Reader, stamps []Stamp) (notFound []Stamp, err error) {
	const bufferSize = 256 << 10
	// Each round holds back enough for the next to find a marker that spans two reads.
	overlap := len(Image.Bytes()) - 1
	buffer, held, notFound := make([]byte, bufferSize), 0, slices.Clone(stamps)
	for {
		n, readErr := program.Read(buffer[held:])
		window := buffer[:held+n]
		notFound = slices.DeleteFunc(notFound, func(s Stamp) bool { return s.applyTo(window) })
		held = min(overlap, len(window))
		if readErr != nil {
			held = 0
		}
		if _, err := w.Write(window[:len(window)-held]); err != nil {
			return nil, err
		}
		copy(buffer, window[len(window)-held:])
		if readErr == io.EOF {
			return notFound, nil
		} else if readErr != nil {
			return nil, readErr
		}
	}
}

// applyTo reports whether it found the marker.
func (s Stamp) applyTo(window []byte) bool {
	marker := s.Bytes()
	// Programs are full of NULs, which would make a search for the whole marker slow.
	for from := 1; from < len(window); {
		at := bytes.Index(window[from:], marker[1:])
		if at < 0 {
			break
		}
		if start := from + at - 1; window[start] == 0 {
			copy(window[start:], s.Value+"\x00")
			return true
		}
		from += at + 1
	}
	return false
}

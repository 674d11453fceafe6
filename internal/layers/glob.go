package layers

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// glob is a pattern, split before its first element with a wildcard. Symbolic links in base are followed.
type glob struct {
	base string
	rest []string
}

func parseGlobs(patterns []string) ([]glob, error) {
	if len(patterns) == 0 {
		return nil, errors.New(`no pattern was given: "/" matches every file`)
	}
	globs := make([]glob, len(patterns))
	for i, pattern := range patterns {
		elements := strings.Split(clean(pattern), "/")
		for _, element := range elements {
			if _, err := path.Match(element, ""); err != nil {
				return nil, fmt.Errorf("pattern %s: %w", printable.Quote(pattern), err)
			}
		}
		literal := slices.IndexFunc(elements, func(element string) bool { return strings.ContainsAny(element, `*?[\`) })
		if literal < 0 {
			literal = len(elements)
		}
		globs[i] = glob{strings.Join(elements[:literal], "/"), elements[literal:]}
	}
	return globs, nil
}

// Unmatched returns the patterns that match none of the names that [Extract] has returned for them.
func Unmatched(patterns, names []string) (unmatched []string) {
	globs, _ := parseGlobs(patterns) // Extract has parsed them.
	for i, g := range globs {
		matches := func(name string) bool {
			_, ok := g.match(g.base, name)
			return ok
		}
		if !slices.ContainsFunc(names, matches) {
			unmatched = append(unmatched, patterns[i])
		}
	}
	return unmatched
}

// match reports whether a path in the image matches the glob, and returns it as spelt under g.base. at is the path
// that g.base resolves to. A match on a directory takes all that is under it.
func (g glob) match(at, name string) (string, bool) {
	if name == at {
		return g.base, len(g.rest) == 0
	}
	under, ok := name, true
	if at != "" {
		under, ok = strings.CutPrefix(name, at+"/")
	}
	remaining := under
	for _, pattern := range g.rest {
		var element string
		element, remaining, _ = strings.Cut(remaining, "/")
		matched, _ := path.Match(pattern, element)
		ok = ok && matched && element != ""
	}
	return join(g.base, under), ok
}

// match scans the layers that may hold matches, and returns every name that may be one. If last is
// not empty, it scans no further than the layer that has that file.
func (im *image) match(ctx context.Context, globs []glob, last string) (map[string]urgency, error) {
	for {
		bases, settled := map[int]string{}, true
		for i, g := range globs {
			at, _, err := im.resolve(g.base)
			switch {
			case errors.Is(err, errUnscanned):
				bases[i], settled = at, false
			case err == nil:
				bases[i] = at
				settled = settled && slices.ContainsFunc(im.listings, func(l *listing) bool { return l.hidesUnder(at) })
			}
		}
		matches := func(name string, yield func(string)) {
			for i, at := range bases {
				if given, ok := globs[i].match(at, name); ok {
					yield(given)
				}
			}
		}

		need := wanted
		if last != "" {
			_, _, err := im.resolve(last)
			settled, need = !errors.Is(err, errUnscanned), incidental
		}
		if settled || len(im.listings) == len(im.layers) {
			names := map[string]urgency{}
			for _, l := range im.listings {
				for name := range l.nodes {
					matches(name, func(given string) { names[given] = need })
				}
			}
			return names, nil
		}
		err := im.scanNext(ctx, func(name string, _ fileID) (selected bool) {
			matches(name, func(string) { selected = true })
			if !selected {
				return false
			}
			_, _, err := im.resolve(name)
			return errors.Is(err, errUnscanned) // Otherwise a higher layer has decided.
		})
		if err != nil {
			return nil, err
		}
	}
}

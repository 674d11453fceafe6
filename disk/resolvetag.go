package disk

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// resolveTag returns what a tag will mean once the files have been pushed. It looks under the same path first, then
// where the tools move things, and then among the names that have no repository.
func (s *store) resolveTag(ref metadata.Reference) (digest.Digest, error) {
	signed, isSignature := signing.SignedDigest(ref.Tag)
	index := s.byTag()
	bare := index.having(anyRepository, ref.Tag)
	var moved []namedRepository
	if isSignature || slices.Contains(publishedReleases, ref.Repository) {
		moved = filter(slices.Concat(index.withTag[ref.Tag], index.unlisted), func(r namedRepository) bool {
			return r.standsFor(ref.Repository, ref.Tag) || isSignature && r.hasManifest(signed)
		})
	}
	calledSo := filter(bare, func(r namedRepository) bool { return r.isLayoutCalled(ref.Repository) })
	for _, candidates := range [][]namedRepository{index.having(ref.Repository, ref.Tag), moved, calledSo} {
		if d, err := s.pickTarget(ref, candidates); d != "" || err != nil {
			return s.afterPush(ref, d, err)
		}
	}
	d, err := s.pickTarget(ref, filter(bare, func(r namedRepository) bool { return isSignature || s.mayBeCalled(r, ref.Repository) }))
	switch {
	case err != nil:
		return "", err
	case d == "" && isSignature:
		return "", s.notFound("there is no such tag")
	case d == "":
		return "", s.notFound("there is no such tag" + s.otherNames(ref))
	}
	// A bare tag such as "latest" could be any repository's, so warn. Releases and signatures need no warning,
	// since their content says what they are.
	if !isSignature && !slices.Contains(publishedReleases, ref.Repository) {
		s.warnings.add(fmt.Sprintf("the tag %s was found in a layout that names no repository for it: it may not be an image of %s", ref.Tag, ref.Repository))
	}
	return d, nil
}

func filter(all []namedRepository, keep func(namedRepository) bool) []namedRepository {
	return slices.DeleteFunc(slices.Clone(all), func(r namedRepository) bool { return !keep(r) })
}

func (r namedRepository) isLayoutCalled(path string) bool {
	inLayout, ok := r.repository.(*layoutRepository)
	return ok && inLayout.layout.isCalled(path)
}

// mayBeCalled reports whether a layout's bare tags may be those of a repository. Where a directory holds several
// layouts, as a registry may store them, each has the name of its own.
func (s *store) mayBeCalled(r namedRepository, path string) bool {
	inLayout, ok := r.repository.(*layoutRepository)
	isOneOfSeveral := ok && s.searchedLayouts > 1 && inLayout.layout.dir != "."
	return !isOneOfSeveral || r.isLayoutCalled(path) || slices.Contains(publishedReleases, path)
}

// afterPush replaces a catalog's digest with that of the filtered catalog, which the push sends under the same tag.
func (s *store) afterPush(ref metadata.Reference, stored digest.Digest, err error) (digest.Digest, error) {
	if err != nil {
		return "", err
	}
	for _, r := range slices.Backward(s.runs) {
		config, _ := r.configuration() // Without one, the tag is as it is stored.
		for _, operator := range config.Mirror.Operators {
			if at := operator.storedAs(); at.Repository != ref.Repository || at.Tag != ref.Tag || operator.isWhole() {
				continue
			}
			if own, _ := r.storage.resolve(ref.Repository, ref.Tag); own == stored {
				filtered, err := r.filteredCatalog(operator, stored)
				return filtered.digest, err
			}
		}
	}
	return stored, nil
}

// pickTarget returns the copy of a tag that was written last, as a registry would have after all had been pushed in
// turn. It returns "" if none of the repositories has the tag.
func (s *store) pickTarget(ref metadata.Reference, repositories []namedRepository) (digest.Digest, error) {
	var copies []target
	var damage error
	for _, r := range repositories {
		targets, err := r.resolve(ref.Tag)
		copies, damage = append(copies, targets...), cmp.Or(damage, err)
	}
	if len(copies) == 0 {
		return "", damage
	}
	copies = preferArchived(copies, func(t target) tree { return t.in })
	if slices.ContainsFunc(copies, func(t target) bool { return t.host == ref.Registry }) {
		copies = slices.DeleteFunc(copies, func(t target) bool { return t.host != ref.Registry && t.host != "" })
	}
	slices.SortStableFunc(copies, func(a, b target) int { return cmp.Compare(a.modified, b.modified) })
	newest := copies[len(copies)-1]

	used := fmt.Sprintf("the tag %s was read as %s from %s", ref.Tag, newest.digest, nameOf(newest.in))
	if damage != nil {
		s.warnings.add(fmt.Sprintf("%s, but another copy of it is damaged: %v", used, damage))
	}
	for _, other := range copies {
		switch {
		case other.digest == newest.digest:
		case !newest.replaces(other):
			return "", invalid("the name is ambiguous, since it is both %s in %s and %s in %s: name one as NAME@DIGEST", other.digest, other.layout, newest.digest, newest.layout)
		default:
			s.warnings.add(fmt.Sprintf("%s, but it is %s in %s", used, other.digest, nameOf(other.in)))
		}
	}
	return newest.digest, nil
}

// replaces reports whether another target is an earlier state of the same tag, and not just an image of a similar
// name. Between layouts that takes the same whole name, in two of them.
func (t target) replaces(other target) bool {
	if t.layout == nil || other.layout == nil {
		return true
	}
	return t.host != "" && t.host == other.host && *t.layout != *other.layout
}

// otherNames suggests what may have been meant by a tag that was not found.
func (s *store) otherNames(ref metadata.Reference) string {
	const shown = 5 // Counting the rest would take time for each image that is absent.
	index, elsewhere := s.byTag(), []string{}
	withTag := index.withTag[ref.Tag]
	for _, r := range withTag[:min(len(withTag), shown)] {
		if inLayout, ok := r.repository.(*layoutRepository); ok && r.path == anyRepository {
			elsewhere = append(elsewhere, inLayout.layout.path())
		} else {
			elsewhere = append(elsewhere, r.path)
		}
	}
	var hints []string
	if len(elsewhere) > 0 {
		hints = append(hints, "it is in "+printable.Some(elsewhere))
	}
	tags := cmp.Or(index.someTags[ref.Repository], index.someTags[anyRepository])
	if slices.Contains(publishedReleases, ref.Repository) {
		tags = cmp.Or(index.someTags[releasesRepository], tags, index.someTags[sharedRepository])
	}
	if tags != "" && len(elsewhere) == 0 {
		hints = append(hints, "there is "+tags)
	}
	if len(s.unnamed) > 0 {
		hints = append(hints, fmt.Sprintf("%s has no tag for %s", s.unnamed[0].in, s.unnamed[0].digest))
	}
	if len(hints) == 0 {
		return ""
	}
	return " under this name (" + strings.Join(hints, "; ") + ")"
}

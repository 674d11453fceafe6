package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// Limits on one repository's tag list. Quay's pages have 100 tags.
const (
	maxTagPages    = 2000
	maxTags        = 200_000
	maxTagListSize = 16 << 20
)

var (
	errTooManyTags = failure.Invalid("the tag list has more than the limit of %d tags", maxTags)

	validTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	// link is one value of a Link header: a target, and its parameters.
	link      = regexp.MustCompile(`<([^>]*)>((?:[^<"]|"[^"]*")*)`)
	relIsNext = regexp.MustCompile(`(?i);\s*rel\s*=\s*(next\b|"([^"]*\s)?next(\s[^"]*)?")`)
)

// tagPages is the start of a tag list.
type tagPages struct {
	tags []string
	size int64
	// read has the queries of its pages, and next is that of the page after them.
	read map[string]bool
	next string
	// asked is when the first page was asked for.
	asked time.Time
}

// Tags returns all of the repository's tags, sorted and each once, or an error: never some of its pages.
// The list is as old as its first page, which may be from an earlier try. Tags asks for no page size, since
// registries cut or refuse large ones.
func (r *Repository) Tags(ctx context.Context) (list *oci.Content, asked time.Time, err error) {
	pages := &r.progress.pages
	if len(pages.read) == 0 {
		*pages = tagPages{tags: []string{}, read: map[string]bool{}, asked: time.Now()}
	}
	// A link that repeats would lead round the same pages for ever.
	for !pages.read[pages.next] {
		if len(pages.read) == maxTagPages {
			return nil, pages.asked, failure.Invalid("the tag list has more than the limit of %d pages", maxTagPages)
		}
		page, err := r.tagPage(ctx, pages.next)
		switch {
		case err != nil && len(pages.read) > 0:
			return nil, pages.asked, onLaterPage(failure.Of(err))
		case err != nil:
			return nil, pages.asked, err
		}
		if err := pages.add(page); err != nil {
			return nil, pages.asked, err
		}
		async.RecordProgress(ctx)
		batch.From(ctx).Progress(r.place.Host)
	}
	return oci.NewTagList(pages.tags), pages.asked, nil
}

func (p *tagPages) add(page tagPage) error {
	p.read[p.next] = true
	p.next = page.next
	p.tags = append(p.tags, page.tags...)
	p.size += page.size
	switch {
	case p.size > maxTagListSize:
		return failure.TooLarge("tag list", maxTagListSize)
	case len(p.tags) > maxTags:
		return errTooManyTags
	}
	return nil
}

// onLaterPage keeps a 404 after the first page from meaning that the repository is not there.
func onLaterPage(f *failure.Error) *failure.Error {
	later := f.At("a later page of the tag list")
	if f.Status == http.StatusNotFound {
		later.Class = metadata.ErrInvalidContent
	}
	return later
}

type tagPage struct {
	tags []string
	size int64
	// next is the query for the next page, or empty.
	next string
}

func (r *Repository) tagPage(ctx context.Context, query string) (tagPage, error) {
	resp, err := r.send(ctx, request{method: http.MethodGet, path: "tags/list", query: query, purpose: transport.ForTags})
	if err != nil {
		return tagPage{}, err
	}
	raw, err := transport.ReadAll(resp, "tag list", maxTagListSize)
	if err != nil {
		return tagPage{}, err
	}
	tags, err := parseTags(raw)
	if err != nil {
		return tagPage{}, err
	}
	next, err := nextQuery(resp.Header)
	return tagPage{tags, int64(len(raw)), next}, err
}

// parseTags leaves out names that are no valid tags, since nobody could pull them.
func parseTags(raw []byte) ([]string, error) {
	var list struct {
		Name *string         `json:"name"`
		Tags json.RawMessage `json:"tags"`
	}
	notAList := failure.Invalid("the answer is not a tag list")
	// Some registries give an empty repository "tags": null, and others no such key.
	if json.Unmarshal(raw, &list) != nil || list.Name == nil && list.Tags == nil {
		return nil, notAList
	}
	if bytes.Count(list.Tags, []byte(",")) >= maxTags { // Before they take memory.
		return nil, errTooManyTags
	}
	var tags []string
	if list.Tags != nil && json.Unmarshal(list.Tags, &tags) != nil {
		return nil, notAList
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return !validTag.MatchString(tag) }), nil
}

// nextQuery returns only the query of the link to the next page. Proxies get its path wrong, and its
// host could be a stranger's.
func nextQuery(header http.Header) (string, error) {
	for _, found := range link.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		if !relIsNext.MatchString(found[2]) {
			continue
		}
		target, err := url.Parse(found[1])
		if err != nil || target.RawQuery == "" || strings.Contains(target.RawQuery, " ") {
			return "", failure.Invalid("the tag list's link to its next page has no valid query")
		}
		return target.RawQuery, nil
	}
	return "", nil
}

package remote_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/metadata"
)

// tagPage is a registry's answer to one query.
type tagPage struct{ body, link string }

func listPages(t *testing.T, pageFor func(query string) (tagPage, bool)) ([]string, error) {
	list, _, err := servedBy(t, func(w http.ResponseWriter, req *http.Request) {
		page, ok := pageFor(req.URL.RawQuery)
		if !ok || req.URL.Host != host || req.URL.Path != "/v2/mirror/release/tags/list" {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("Link", page.link)
		fmt.Fprint(w, page.body)
	}).Tags(t.Context())
	if err != nil {
		return nil, err
	}
	return list.Tags, nil
}

func TestEveryWayOfPagingTags(t *testing.T) {
	const path, first, second = "/v2/mirror/release/tags/list", `{"tags":["a","b"]}`, `{"tags":["c"]}`
	twoPages := func(link, query string) map[string]tagPage {
		return map[string]tagPage{"": {first, link}, query: {second, ""}}
	}
	for name, test := range map[string]struct {
		// pages has one for each query that may be sent. The first has none, since ECR refuses a large n.
		pages map[string]tagPage
		want  string
	}{
		"distribution has one page, unsorted":     {map[string]tagPage{"": {`{"tags":["c","a","b"]}`, ""}}, "a b c"},
		"Quay links with n and last":              {twoPages(`<`+path+`?n=2&last=b>; rel="next"`, "n=2&last=b"), "a b c"},
		"an older Quay has an opaque token":       {twoPages(`<https://`+host+path+`?next_page=gA%3D%3D,x>; rel="next"`, "next_page=gA%3D%3D,x"), "a b c"},
		"Harbor's link is relative":               {twoPages(`<?last=b&n=2>;rel=next`, "last=b&n=2"), "a b c"},
		"Artifactory's loses the repository key":  {twoPages(`</v2/release/tags/list?last=b>; rel="next"`, "last=b"), "a b c"},
		"Nexus's gains a prefix":                  {twoPages(`</repository/docker`+path+`?last=b>; rel="next"`, "last=b"), "a b c"},
		"a link names another host":               {twoPages(`<https://stranger.example/x?last=b>; rel="next"`, "last=b"), "a b c"},
		"the next page is one of several links":   {twoPages(`<?last=>; rel="prev"; title="<a>, b", <?last=b>; REL="last next"`, "last=b"), "a b c"},
		"a link repeats, and so does a tag":       {map[string]tagPage{"": {first, `<?last=b>; rel="next"`}, "last=b": {`{"tags":["b","c"]}`, `<?last=b>; rel="next"`}}, "a b c"},
		"a page is empty, and another follows it": {map[string]tagPage{"": {`{"tags":[]}`, `<?p=2>; rel="next"`}, "p=2": {second, ""}}, "c"},
		"the list is null":                        {map[string]tagPage{"": {`{"name":"x","tags":null}`, ""}}, ""},
		"a name is no valid tag":                  {map[string]tagPage{"": {`{"tags":["a","../b","\u001b[2J"]}`, ""}}, "a"},

		"a later page is not found":  {twoPages(`<?last=b>; rel="next"`, "other"), "error: a later page of the tag list: 404"},
		"a link has no query":        {twoPages(`</page/2>; rel="next"`, "other"), "error: has no valid query"},
		"the answer is not a list":   {map[string]tagPage{"": {`{"errors":[]}`, ""}}, "error: not a tag list"},
		"it has too many tags":       {map[string]tagPage{"": {`{"tags":[` + strings.Repeat(`"a",`, 200_000) + `"a"]}`, ""}}, "error: limit of 200000 tags"},
		"its pages are large in all": {map[string]tagPage{"": {first + strings.Repeat(" ", 9<<20), `<?p=2>; rel="next"`}, "p=2": {second + strings.Repeat(" ", 9<<20), ""}}, "error: limit of 16 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			tags, err := listPages(t, func(query string) (tagPage, bool) {
				page, ok := test.pages[query]
				return page, ok
			})
			if text, fails := strings.CutPrefix(test.want, "error: "); fails {
				g.Expect(err).To(And(MatchError(metadata.ErrInvalidContent), MatchError(ContainSubstring(text))))
				g.Expect(tags).To(BeNil())
			} else {
				g.Expect(strings.Join(tags, " "), err).To(Equal(test.want))
			}
		})
	}
}

func TestPagesThatNeverEndAreRefused(t *testing.T) {
	NewWithT(t).Expect(listPages(t, func(query string) (tagPage, bool) {
		n, _ := strconv.Atoi(query)
		return tagPage{`{"tags":["a"]}`, fmt.Sprintf(`<?%d>; rel="next"`, n+1)}, true
	})).Error().To(MatchError(ContainSubstring("limit of 2000 pages")))
}

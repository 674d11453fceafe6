package registryclient_test

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestListingTags(t *testing.T) {
	inBubble(t, "all the pages come from the first place that has the repository, once for a herd", func(t *testing.T, g *WithT) {
		s, want := newSite(), []string{}
		s.Delete(m1)
		for i := range 250 {
			want = append(want, fmt.Sprintf("t%03d", i))
			s.Tag(m2+":"+want[i], s.index)
		}
		s.Delay(m2Host, time.Millisecond)
		var herd sync.WaitGroup
		for range 20 {
			herd.Go(func() {
				g.Expect(metadata.Tags(t.Context(), s.client, source, nil)).To(Equal(append(want[:250:250], "v1")))
			})
		}
		herd.Wait()
		g.Expect(summaryOf(s.Requests())).To(Equal([]string{"GET tags 404", "GET tags 200", "GET tags 200", "GET tags 200"}))
	})

	inBubble(t, "the list is cached for the TTL, is the caller's to change, and goes stale in an outage", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		must(s.client.Tags(t.Context(), source, nil))[0] = "changed"
		s.Tag(m1+":v2", s.index)
		g.Expect(s.client.Tags(t.Context(), source, nil)).To(Equal([]string{"v1"}))
		g.Expect(s.client.Tags(t.Context(), source, nil, metadata.Fresh())).To(HaveLen(2))
		s.Tag(m1+":v3", s.index)
		time.Sleep(ttl)
		g.Expect(s.client.Tags(t.Context(), source, nil)).To(HaveLen(3))

		s.Fail(m1Host, fake.Status(503))
		time.Sleep(ttl)
		g.Expect(s.client.Tags(t.Context(), source, nil)).To(HaveLen(3))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil, metadata.Fresh()))).To(MatchError(metadata.ErrUnavailable))
		s.Heal(m1Host)
		s.Delete(m1)
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil))).To(MatchError(metadata.ErrNotFound))
		s.Fail(m1Host, fake.Status(503))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil))).To(MatchError(metadata.ErrUnavailable), "a list that is gone does not come back")
	})

	inBubble(t, "nobody gets a list that the registry would refuse them", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		secret := s.RequireLogin(m1Host)
		g.Expect(s.client.Tags(t.Context(), source, secret)).To(HaveLen(1))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil))).To(MatchError(metadata.ErrUnauthorized))
		s.RevokeLogin(secret)
		g.Expect(errorOf(s.servedBy(t, tagged, secret))).To(MatchError(metadata.ErrUnauthorized))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, secret))).To(MatchError(metadata.ErrUnauthorized))
	})

	inBubble(t, "a list that hangs is hedged, and does not hold up the repository's images", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1, fake.Hang().When(func(r fake.Request) bool { return r.Kind == fake.TagsRequest }))
		g.Expect(timed(func() { must(s.client.Tags(t.Context(), source, nil)) })).To(Equal(time.Second))
		g.Expect(s.client.GetMetadata(t.Context(), tagged, nil)).To(HaveField("Manifest.Location.Registry", m1Host))
		g.Expect(hostsOf(ofKind(fake.BlobRequest, s.Requests()))).To(HaveEach(m1Host))
	})

	inBubble(t, "a digest-only mirror is not asked, and the error says so", func(t *testing.T, g *WithT) {
		rules := must(mirror.New(mirror.Rule{Source: source, Mirrors: []mirror.Mirror{{Location: m1, Mode: mirror.DigestsOnly}}}))
		s := newSite(registryclient.WithMirrors(rules))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil))).To(HaveField("DigestOnlyRule", source))
		g.Expect(s.client.ForMirrors(rules.WithTags()).Tags(t.Context(), source, nil)).To(HaveLen(1))
	})

	inBubble(t, "only a repository can be listed, and only by a provider that can", func(t *testing.T, g *WithT) {
		s := newSite()
		for _, name := range []string{tagged, source + ":latest", source + "@" + string(s.index), "NOT VALID"} {
			g.Expect(errorOf(s.client.Tags(t.Context(), name, nil))).To(MatchError(metadata.ErrInvalidReference), name)
		}
		g.Expect(errorOf(metadata.Tags(t.Context(), &fake.Provider{}, source, nil))).To(MatchError(errors.ErrUnsupported))
		g.Expect(metadata.Tags(t.Context(), &fake.Provider{Base: s.client}, source, nil)).To(HaveLen(1))
	})
}

// tagPage is a registry's answer to one query.
type tagPage struct{ body, link string }

func listPages(t *testing.T, pageFor func(query string) (tagPage, bool)) ([]string, error) {
	client := intercepting(fake.NewRegistry(), func(w http.ResponseWriter, req *http.Request) bool {
		page, ok := pageFor(req.URL.RawQuery)
		if !ok || req.URL.Host != m1Host || req.URL.Path != "/v2/mirror/release/tags/list" {
			w.WriteHeader(http.StatusNotFound)
			return true
		}
		w.Header().Set("Link", page.link)
		fmt.Fprint(w, page.body)
		return true
	})
	return client.Tags(t.Context(), m1, nil)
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
		"an older Quay has an opaque token":       {twoPages(`<https://`+m1Host+path+`?next_page=gA%3D%3D,x>; rel="next"`, "next_page=gA%3D%3D,x"), "a b c"},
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
		inBubble(t, name, func(t *testing.T, g *WithT) {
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

	inBubble(t, "the pages never end", func(t *testing.T, g *WithT) {
		g.Expect(errorOf(listPages(t, func(query string) (tagPage, bool) {
			n, _ := strconv.Atoi(query)
			return tagPage{first, fmt.Sprintf(`<?%d>; rel="next"`, n+1)}, true
		}))).To(MatchError(ContainSubstring("limit of 2000 pages")))
	})
}

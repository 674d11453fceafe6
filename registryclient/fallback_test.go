package registryclient_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestFallback(t *testing.T) {
	for name, fault := range map[string]fake.Fault{
		"answers 404": fake.Status(404), "answers 401": fake.Status(401), "answers 503": fake.Status(503), "answers 400": fake.Status(400),
		"rate-limits": fake.RateLimit(time.Second), "has an unknown CA": fake.UnknownCA(), "refuses the connection": fake.Refuse(),
		"cuts its answers short": fake.CutBody(), "corrupts its answers": fake.CorruptBody(),
	} {
		inBubble(t, "m2 serves at once when m1 "+name, func(t *testing.T, g *WithT) {
			s := newSite()
			s.Fail(m1Host, fault)
			for _, imageRef := range []string{tagged, source + "@" + string(s.index)} {
				var image *metadata.Image
				g.Expect(timed(func() { image = must(s.client.GetMetadata(t.Context(), imageRef, nil)) })).To(BeZero())
				g.Expect(image.Index.Ref.String()).To(Equal(source + "@" + string(s.index)))
				g.Expect(image.Index.Location.String()).To(Equal(m2 + "@" + string(s.index)))
			}
			g.Expect(hostsOf(s.Requests())).NotTo(ContainElement(sourceHost))
		})
	}

	for name, fault := range map[string]fake.Fault{
		"lacks the child":       fake.Status(404).When(func(r fake.Request) bool { return r.Name != "v1" }),
		"cuts the config short": fake.CutBody().When(func(r fake.Request) bool { return r.Kind == fake.BlobRequest }),
		"corrupts the config":   fake.CorruptBody().When(func(r fake.Request) bool { return r.Kind == fake.BlobRequest }),
	} {
		inBubble(t, "the rest comes from m2, by digest, when m1 "+name, func(t *testing.T, g *WithT) {
			s := newSite()
			s.AddIndex(m2+":v1", multiArch("2")...)
			s.Fail(m1Host, fault)
			g.Expect(s.client.ImageMetadata(t.Context(), tagged, nil)).To(HaveField("Config.Labels", HaveKeyWithValue("version", "1")))
			g.Expect(s.TakeRequests()).NotTo(ContainElement(And(HaveField("Host", m2Host), HaveField("Name", "v1"))))
			g.Expect(s.client.ImageMetadata(t.Context(), tagged, nil)).NotTo(BeNil())
			g.Expect(s.Requests()).To(BeEmpty())
		})
	}

	inBubble(t, "wrong bytes are never cached", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1Host, fake.CorruptBody())
		g.Expect(s.servedBy(t, source+"@"+string(s.index), nil)).To(Equal(m2Host))
		g.Expect(errorOf(s.servedBy(t, m1+"@"+string(s.index), nil))).To(MatchError(metadata.ErrInvalidContent))
	})
}

func TestVerdicts(t *testing.T) {
	healthy := fake.Status(0)
	for _, test := range []struct {
		name           string
		m1, m2, source *fake.Fault // A nil source has no DNS record.
		want           error
		text           []string
	}{
		{"all lack it", new(fake.Status(404)), new(fake.Status(404)), &healthy, metadata.ErrNotFound, nil},
		{"the source cannot be reached", new(fake.Status(404)), new(fake.Status(404)), nil, metadata.ErrNotFound, []string{m1 + ": 404 Not Found", source + ": no such host"}},
		{"the source hangs", new(fake.Status(404)), new(fake.Status(404)), new(fake.Hang()), metadata.ErrNotFound, []string{source + ": timed out"}},
		{"the source answers 503", new(fake.Status(404)), new(fake.Status(404)), new(fake.Status(503)), metadata.ErrUnavailable, nil},
		{"a second mirror is down", new(fake.Status(404)), new(fake.Refuse()), nil, metadata.ErrUnavailable, []string{m2 + ": connection refused"}},
		{"an unknown CA", new(fake.UnknownCA()), new(fake.Status(401)), nil, metadata.ErrTLS, []string{"unknown authority", "no such host"}},
		{"a rate limit", new(fake.Status(503)), new(fake.RateLimit(time.Minute)), nil, metadata.ErrRateLimited, nil},
		{"a refusal", new(fake.CorruptBody()), new(fake.Status(403)), nil, metadata.ErrUnauthorized, []string{"403 Forbidden"}},
	} {
		inBubble(t, test.name, func(t *testing.T, g *WithT) {
			s := newSite()
			s.Fail(m1Host, *test.m1)
			s.Fail(m2Host, *test.m2)
			if test.source != nil {
				s.Fail(sourceHost, *test.source)
			}
			_, err := s.servedBy(t, tagged, nil)
			g.Expect(errors.Unwrap(err)).To(BeIdenticalTo(test.want))
			g.Expect(lookupError(err).Attempts).To(HaveExactElements(
				HaveField("Location.String()", m1+":v1"), HaveField("Location.String()", m2+":v1"), HaveField("Location.String()", tagged)))
			for _, text := range test.text {
				g.Expect(err.Error()).To(ContainSubstring(text))
			}
			for _, pause := range []time.Duration{0, 10 * time.Second, time.Hour} {
				time.Sleep(pause)
				g.Expect(errorOf(s.servedBy(t, tagged, nil))).To(MatchError(err.Error()), "the text is stable")
			}
		})
	}

	for name, test := range map[string]struct {
		fault  fake.Fault
		secret string
		want   error
	}{
		"token service is down":         {fake.Refuse().When(func(r fake.Request) bool { return r.Kind == fake.TokenRequest }), "", metadata.ErrUnavailable},
		"config times out":              {fake.Hang().When(func(r fake.Request) bool { return r.Kind == fake.BlobRequest }), "", metadata.ErrUnavailable},
		"entry in the secret is broken": {fake.Status(0), `{"source.example":{"auth":"!"}}`, metadata.ErrInvalidPullSecret},
	} {
		inBubble(t, "a source whose "+name+" decides", func(t *testing.T, g *WithT) {
			s := newSite()
			s.AddImage(source+":v2", fake.Image{})
			s.RequireLogin(sourceHost + "/other")
			s.Fail(sourceHost, test.fault)
			g.Expect(errorOf(s.client.ImageMetadata(t.Context(), source+":v2", []byte(test.secret)))).To(MatchError(test.want))
		})
	}

	inBubble(t, "an outage reads the same after the last token has expired", func(t *testing.T, g *WithT) {
		s := newSite()
		secret := s.RequireLogin(m1Host)
		must(s.servedBy(t, tagged, secret))
		s.Fail(m1Host, fake.RateLimit(0))
		_, err := s.servedBy(t, m1+":v2", secret)
		time.Sleep(time.Hour)
		g.Expect(errorOf(s.servedBy(t, m1+":v2", secret))).To(MatchError(err.Error()))
	})

	inBubble(t, "with no mirrors, a source that cannot be reached is unavailable", func(t *testing.T, g *WithT) {
		g.Expect(errorOf(fake.NewRegistry().Client().GetManifest(t.Context(), tagged, nil))).To(MatchError(metadata.ErrUnavailable))
	})
}

func TestRules(t *testing.T) {
	rules := func(text string) registryclient.Option {
		return registryclient.WithMirrors(must(mirror.New(must(mirror.Parse([]byte(text)))...)))
	}
	const idms = "kind: ImageDigestMirrorSet\nspec: {imageDigestMirrors: [{source: %s, mirrors: [%s], mirrorSourcePolicy: %s}]}\n---\n"
	const itms = "kind: ImageTagMirrorSet\nspec: {imageTagMirrors: [{source: %s, mirrors: [%s]}]}\n---\n"

	for policy, want := range map[string]error{"AllowContactingSource": metadata.ErrUnavailable, "NeverContactSource": metadata.ErrNotFound} {
		inBubble(t, "a tag does not use a digest-only rule under "+policy+", and the error says so", func(t *testing.T, g *WithT) {
			s := newSite(rules(fmt.Sprintf(idms, source, m1, policy)))
			_, err := s.servedBy(t, tagged, nil)
			g.Expect(err).To(MatchError(want))
			g.Expect(lookupError(err).DigestOnlyRule).To(Equal(source))
			g.Expect(err.Error()).To(MatchRegexp("rule for " + source + " .*tag rule.*digest.*WithTags"))
			g.Expect(hostsOf(s.Requests())).NotTo(ContainElement(m1Host))
		})
	}

	inBubble(t, "in tag@digest the digest decides, and uses the digest rule", func(t *testing.T, g *WithT) {
		s := newSite(rules(fmt.Sprintf(idms+itms, source, m1, "AllowContactingSource", source, m2)))
		s.AddIndex(m1+":v1", multiArch("2")...)
		m := must(s.client.GetManifest(t.Context(), tagged+"@"+string(s.index), nil))
		g.Expect(m.Ref.String()).To(Equal(source + "@" + string(s.index)))
		g.Expect(m.Location.String()).To(Equal(m1 + "@" + string(s.index)))
	})

	inBubble(t, "a forbidden source is never asked, and another source is", func(t *testing.T, g *WithT) {
		s := newSite(rules(fmt.Sprintf(idms+idms, source, m1Host+"/none", "NeverContactSource", "open.example/app", m2Host+"/none", "AllowContactingSource")))
		s.Copy(m1, source)
		s.Copy(m1, "open.example/app")
		g.Expect(errorOf(s.servedBy(t, source+"@"+string(s.index), nil))).To(MatchError(metadata.ErrNotFound))
		g.Expect(s.servedBy(t, "open.example/app@"+string(s.index), nil)).To(Equal("open.example"))
		g.Expect(hostsOf(s.Requests())).To(Equal([]string{m1Host, m2Host, "open.example"}))
	})

	inBubble(t, "a forced rewrite has no fallback", func(t *testing.T, g *WithT) {
		s := newSite(registryclient.WithMirrors(must(mirror.New(must(mirror.ParseRegistryOverrides(source + "=" + m1))...))))
		s.Copy(m1, source)
		s.Fail(m1Host, fake.Status(404))
		g.Expect(errorOf(s.servedBy(t, tagged, nil))).To(MatchError(metadata.ErrNotFound))
		g.Expect(hostsOf(s.Requests())).To(Equal([]string{m1Host}))
	})

	inBubble(t, "Docker Hub is reached at its API's host", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		d := r.AddImage("tool:1", fake.Image{})
		secret := r.RequireLogin("docker.io")
		var hosts []string
		client := intercepting(r, func(_ http.ResponseWriter, req *http.Request) bool {
			hosts = append(hosts, req.URL.Host)
			return false
		})
		g.Expect(metadata.Pin(t.Context(), client, "tool:1", secret)).To(HaveField("String()", "docker.io/library/tool@"+string(d)))
		g.Expect(hosts).To(HaveEach("registry-1.docker.io"))
	})
}

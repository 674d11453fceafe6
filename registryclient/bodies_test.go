package registryclient_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

const (
	large     = source + ":large"
	largeFile = 2<<20 - 4096 // With tar's and gzip's framing, its layer has just under 2 MiB.
)

// addLarge puts an image with a 2 MiB layer on both mirrors, and returns it.
func (s *site) addLarge(t *testing.T) *metadata.Image {
	s.AddImage(m1+":large", fake.Image{Files: map[string]string{"file": strings.Repeat("x", largeFile)}})
	s.Copy(m1, m2)
	defer s.TakeRequests()
	return must(s.client.GetMetadata(t.Context(), large, nil))
}

func readLarge(ctx context.Context, image *metadata.Image) (size int, err error) {
	files, err := registryclient.ExtractImageFiles(ctx, image, "file")
	return len(files["file"]), err
}

func TestSlowBodies(t *testing.T) {
	for _, deadline := range []time.Duration{20 * time.Second, 2 * time.Minute} {
		inBubble(t, "a manifest at a byte a second is hedged, within "+deadline.String(), func(_ *testing.T, g *WithT) {
			f := newFleet()
			f.Fail(m1Host, fake.SlowBody(1))
			g.Expect(f.get(tagged, f.tenant(), deadline)).To(And(beFreshWithin(2*hedgeDelay), HaveField("Host()", m2Host)))
		})
	}

	inBubble(t, "a manifest at a byte a second is waited for if no other mirror has it", func(_ *testing.T, g *WithT) {
		f := newFleet()
		f.Delete(m2)
		f.Fail(m1Host, fake.SlowBody(1))
		g.Expect(f.get(tagged, f.tenant(), 0)).To(HaveField("Host()", m1Host))
	})

	inBubble(t, "a config that keeps bringing a KiB is not hedged", func(_ *testing.T, g *WithT) {
		f := newFleet(registryclient.WithOvertakeAfter(1500 * time.Millisecond))
		f.AddImage(m1+":long", fake.Image{Labels: map[string]string{"long": strings.Repeat("x", 20<<10)}})
		f.Copy(m1, m2)
		f.Fail(m1Host, fake.SlowBody(1<<10))
		g.Expect(f.get(source+":long", nil, 0).Took).To(BeNumerically(">", 20*time.Second))
		g.Expect(hostsOf(f.Requests())).To(HaveEach(m1Host))
	})

	inBubble(t, "a layer at a byte a second goes on from the next mirror, which the next layer starts with", func(t *testing.T, g *WithT) {
		s := newSite()
		image := s.addLarge(t)
		s.Fail(m1Host, fake.SlowBody(1))
		for _, wait := range []time.Duration{timeout, 0} {
			g.Expect(timed(func() { g.Expect(readLarge(t.Context(), image)).To(Equal(largeFile)) })).To(Equal(wait))
		}
	})

	for rate, want := range map[int][]string{1100: {m1Host}, 900: {m1Host, m2Host, sourceHost, m1Host}} {
		inBubble(t, "a slow layer that no other place has is read to its end", func(t *testing.T, g *WithT) {
			s := newSite()
			image := s.addLarge(t)
			s.Delete(m2)
			s.Fail(m1Host, fake.SlowBody(rate))
			g.Expect(readLarge(t.Context(), image)).To(Equal(largeFile))
			g.Expect(hostsOf(s.Requests())).To(Equal(want))
		})
	}
}

func TestCutBodies(t *testing.T) {
	for name, setUp := range map[string]func(*site){
		"at the only mirror": func(s *site) { s.client.SetMirrors(mirrorsOf(m1)) },
		"at both mirrors":    func(*site) {},
	} {
		inBubble(t, "a 2 MiB layer whose every connection is cut after 256 kB takes 9 requests "+name, func(t *testing.T, g *WithT) {
			s := newSite()
			setUp(s)
			image := s.addLarge(t)
			s.Fail(m1Host, fake.CutBodyAfter(256_000))
			s.Fail(m2Host, fake.CutBodyAfter(256_000))
			g.Expect(readLarge(t.Context(), image)).To(Equal(largeFile))
			g.Expect(s.Requests()).To(HaveLen(9))
		})
	}

	inBubble(t, "a layer resumes at a blob store, and a config resumes too", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		s.RedirectBlobs(m1Host, "store.example")
		s.Fail("store.example", fake.CutBodyAfter(256_000))
		g.Expect(readLarge(t.Context(), s.addLarge(t))).To(Equal(largeFile))
		s.AddImage(m1+":long", fake.Image{Labels: map[string]string{"long": strings.Repeat("x", 2<<20)}})
		g.Expect(s.client.ImageMetadata(t.Context(), source+":long", nil)).To(HaveField("Config.Labels", HaveKeyWithValue("long", HaveLen(2<<20))))
	})

	for name, mishandle := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"ignores it":        func(_ http.ResponseWriter, req *http.Request) bool { req.Header.Del("Range"); return false },
		"sends another one": func(_ http.ResponseWriter, req *http.Request) bool { req.Header.Set("Range", "bytes=7-"); return false },
		"sends a part of it": func(_ http.ResponseWriter, req *http.Request) bool {
			first := must(strconv.Atoi(strings.Trim(req.Header.Get("Range"), "bytes=-")))
			req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", first, first+100_000))
			return false
		},
		"refuses it": func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
			return true
		},
	} {
		inBubble(t, "a layer is read from a server that is asked for a range and "+name, func(t *testing.T, g *WithT) {
			s := newSite()
			s.client = intercepting(s.Registry, func(w http.ResponseWriter, req *http.Request) bool {
				return req.Header.Get("Range") != "" && mishandle(w, req)
			}, onlyM1())
			image := s.addLarge(t)
			s.Fail(m1Host, fake.CutBody().Times(1))
			g.Expect(readLarge(t.Context(), image)).To(Equal(largeFile))
		})
	}
}

func TestWhichMirrorIsBlamed(t *testing.T) {
	const m3 = "m3.example/release"
	for _, test := range []struct {
		name   string
		m1, m2 fake.Fault
		// last is the mirror that ends up serving the layer.
		last string
	}{
		{"m1 cuts it once, and m2's copy is corrupt", fake.CutBodyAfter(1000).Times(1), fake.CorruptBody(), m1Host},
		{"m1 always cuts it, and m2's copy is corrupt", fake.CutBodyAfter(256_000), fake.CorruptBody(), m1Host},
		{"m1's copy is corrupt, and m2 always cuts it", fake.CorruptBody(), fake.CutBodyAfter(256_000), m2Host},
	} {
		inBubble(t, test.name, func(t *testing.T, g *WithT) {
			s := newSite()
			image := s.addLarge(t)
			s.Fail(m1Host, test.m1)
			s.Fail(m2Host, test.m2)
			g.Expect(readLarge(t.Context(), image)).To(Equal(largeFile))
			hosts := hostsOf(s.Requests())
			g.Expect(hosts[len(hosts)-1]).To(Equal(test.last))
		})
	}

	for name, fault := range map[string]fake.Fault{"lacks it": fake.Status(404), "sends none of it": fake.CutBodyAfter(0)} {
		inBubble(t, "m2 alone is blamed for its corrupt copy when m1 "+name, func(t *testing.T, g *WithT) {
			rule := mirror.Rule{Source: source, Mirrors: []mirror.Mirror{{Location: m1}, {Location: m2}, {Location: m3}}}
			s := newSite(registryclient.WithMirrors(must(mirror.New(rule))))
			blobs, blob := s.withBlob(t)
			s.Copy(m1, m3)
			s.Fail(m1Host, fault)
			s.Fail(m2Host, fake.CorruptBody())
			_, err := readBlob(t.Context(), blobs, blob)
			g.Expect(err).To(And(MatchError(metadata.ErrInvalidContent), MatchError(ContainSubstring(m2+": the blob that it sent does not match"))))
			s.TakeRequests()
			g.Expect(readBlob(t.Context(), blobs, blob)).To(Equal(blobContent))
			g.Expect(hostsOf(s.Requests())).NotTo(ContainElement(m2Host))
		})
	}

	inBubble(t, "neither is blamed for a blob that was put together from both", func(t *testing.T, g *WithT) {
		s := newSite()
		blobs, blob := s.withBlob(t)
		s.Fail(m1Host, fake.CutBody().Times(1))
		s.Fail(m2Host, fake.CorruptBody())
		_, err := readBlob(t.Context(), blobs, blob)
		g.Expect(err).To(And(MatchError(metadata.ErrInvalidContent), MatchError(ContainSubstring("put together from "+m1+" and "+m2)), HaveField("Attempts", BeEmpty())))
	})
}

// closeCounter counts the bodies that are open.
type closeCounter struct {
	io.Reader
	open *atomic.Int32
}

func (c closeCounter) Close() error {
	c.open.Add(-1)
	return nil
}

func TestABodyThatComesTooLateIsClosed(t *testing.T) {
	inBubble(t, "even while the winner's is still being read", func(t *testing.T, g *WithT) {
		s := newSite()
		var open atomic.Int32
		s.client = editing(s.Registry, func(req *http.Request, resp *http.Response) {
			if strings.Contains(req.URL.Path, "/blobs/") && req.URL.Host == m1Host {
				open.Add(1)
				resp.Body = closeCounter{resp.Body, &open}
				time.Sleep(2 * hedgeDelay)
			}
		}, registryclient.WithMirrors(mirrorsOf(m1, m2)))
		blobs, blob := s.withBlob(t)
		reader := must(blobs.Open(t.Context(), blob))
		defer reader.Close()
		g.Expect(open.Load()).To(BeEquivalentTo(1))
		time.Sleep(2 * hedgeDelay)
		synctest.Wait()
		g.Expect(open.Load()).To(BeZero())
	})
}

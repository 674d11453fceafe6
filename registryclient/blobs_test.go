package registryclient_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

var blobContent = strings.Repeat("layer ", 1000)

// withBlob adds a blob to both mirrors, and returns it with a way to read it.
func (s *site) withBlob(t *testing.T) (metadata.Blobs, ocispec.Descriptor) {
	blob := s.AddBlob(m1, ocispec.MediaTypeImageLayer, []byte(blobContent))
	s.Copy(m1, m2)
	defer s.TakeRequests()
	return must(s.client.GetManifest(t.Context(), tagged, nil)).Blobs, blob
}

func readBlob(ctx context.Context, blobs metadata.Blobs, d ocispec.Descriptor) (string, error) {
	reader, err := blobs.Open(ctx, d)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	data, err := io.ReadAll(reader)
	return string(data), err
}

func TestOpen(t *testing.T) {
	inBubble(t, "it is a well-behaved reader, and never fetches a descriptor's URLs", func(t *testing.T, g *WithT) {
		s := newSite()
		blobs, blob := s.withBlob(t)
		blob.URLs = []string{"https://elsewhere.example/blob"}
		reader := must(blobs.Open(t.Context(), blob))
		g.Expect(iotest.TestReader(reader, []byte(blobContent))).To(Succeed())
		g.Expect(reader.Close()).To(Succeed())
		g.Expect(readBlob(t.Context(), blobs, s.AddBlob(m1, "", nil))).To(BeEmpty())
		g.Expect(hostsOf(s.Requests())).To(HaveEach(m1Host))
	})

	for name, fault := range map[string]fake.Fault{"lacks it": fake.Status(404), "hangs": fake.Hang(), "cuts it": fake.CutBody(), "stalls": fake.StallBody()} {
		inBubble(t, "it goes on from m2 when m1 "+name, func(t *testing.T, g *WithT) {
			s := newSite()
			blobs, blob := s.withBlob(t)
			s.Fail(m1Host, fault)
			g.Expect(readBlob(t.Context(), blobs, blob)).To(Equal(blobContent))
			g.Expect(hostsOf(ofKind(fake.BlobRequest, s.Requests()))).To(Equal([]string{m1Host, m2Host}))
		})
	}

	for cuts, want := range map[int]OmegaMatcher{3: Succeed(), 4: MatchError(metadata.ErrUnavailable)} {
		inBubble(t, "the only mirror gets three tries, beside one that brought new bytes", func(t *testing.T, g *WithT) {
			s := newSite(onlyM1())
			blobs, blob := s.withBlob(t)
			s.Fail(m1Host, fake.CutBody().Times(cuts))
			g.Expect(errorOf(readBlob(t.Context(), blobs, blob))).To(want)
		})
	}

	inBubble(t, "a corrupt copy fails even a reader who stops at its size, and is then left out", func(t *testing.T, g *WithT) {
		s := newSite()
		blobs, blob := s.withBlob(t)
		s.Fail(m1Host, fake.CorruptBody())
		reader := must(blobs.Open(t.Context(), blob))
		defer reader.Close()
		g.Expect(errorOf(io.ReadFull(reader, make([]byte, blob.Size)))).To(MatchError(metadata.ErrInvalidContent))
		g.Expect(readBlob(t.Context(), blobs, blob)).To(Equal(blobContent))
	})

	inBubble(t, "a bad descriptor is refused", func(t *testing.T, g *WithT) {
		s := newSite()
		blobs, blob := s.withBlob(t)
		for _, d := range []ocispec.Descriptor{{}, {Digest: "sha256:../../x"}, {Digest: blob.Digest, Size: -1}} {
			g.Expect(errorOf(readBlob(t.Context(), blobs, d))).To(MatchError(metadata.ErrInvalidContent))
			g.Expect(blobs.Stat(t.Context(), d)).To(MatchError(metadata.ErrInvalidContent))
		}
	})

	inBubble(t, "the idle limit ends half a layer and silence, and 100 such readers starve nobody", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		blobs, blob := s.withBlob(t)
		s.Fail(m1Host, fake.StallBody().When(func(r fake.Request) bool { return r.Name == string(blob.Digest) }))
		errs, started := make(chan error), time.Now()
		for range 100 {
			go func() { errs <- errorOf(readBlob(context.Background(), blobs, blob)) }()
		}
		time.Sleep(time.Second)
		g.Expect(timed(func() { must(s.client.ImageMetadata(t.Context(), tagged, nil)) })).To(BeZero())
		for range 100 {
			g.Expect(<-errs).To(And(MatchError(metadata.ErrUnavailable), MatchError(ContainSubstring("stalled"))))
		}
		g.Expect(time.Since(started)).To(BeNumerically("~", 2*30*time.Second, time.Second), "it is asked once more, for the rest")
	})

	inBubble(t, "a blob store that hangs starves nobody either", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		blobs, blob := s.withBlob(t)
		s.RedirectBlobs(m1Host, "store.example")
		s.Fail("store.example", fake.Hang())
		for range 190 {
			go func() { _, _ = readBlob(t.Context(), blobs, blob) }()
		}
		time.Sleep(time.Second)
		g.Expect(timed(func() { must(s.servedBy(t, tagged, nil, metadata.Fresh())) })).To(BeZero())
	})

	inBubble(t, "neither a slow, steady download nor a reader who pauses is cut", func(t *testing.T, g *WithT) {
		s := newSite()
		s.client = editing(s.Registry, func(req *http.Request, resp *http.Response) {
			if strings.Contains(req.URL.Path, "/blobs/") {
				resp.Body = io.NopCloser(trickle{resp.Body})
			}
		}, onlyM1())
		blobs, blob := s.withBlob(t)
		reader := must(blobs.Open(t.Context(), blob))
		defer reader.Close()
		time.Sleep(time.Hour)
		g.Expect(timed(func() { g.Expect(io.ReadAll(reader)).To(BeEquivalentTo(blobContent)) })).To(BeNumerically(">", 10*time.Minute))
	})

	inBubble(t, "Close ends a waiting Read", func(t *testing.T, g *WithT) {
		s := newSite()
		blobs, blob := s.withBlob(t)
		s.Fail(m1Host, fake.StallBody())
		reader := must(blobs.Open(t.Context(), blob))
		time.AfterFunc(time.Second, func() { reader.Close() })
		g.Expect(errorOf(io.ReadAll(reader))).To(MatchError(context.Canceled))
	})
}

// trickle gives 100 bytes every 20 seconds.
type trickle struct{ io.Reader }

func (r trickle) Read(p []byte) (int, error) {
	time.Sleep(20 * time.Second)
	return r.Reader.Read(p[:min(len(p), 100)])
}

func TestStat(t *testing.T) {
	inBubble(t, "it asks the location alone, every time", func(t *testing.T, g *WithT) {
		s := newSite()
		blobs, blob := s.withBlob(t)
		g.Expect(blobs.Stat(t.Context(), blob)).To(Succeed())
		s.Delete(m1 + "@" + string(blob.Digest))
		g.Expect(blobs.Stat(t.Context(), blob)).To(MatchError(metadata.ErrNotFound))
		g.Expect(blobs.Stat(t.Context(), ocispec.Descriptor{Digest: digest.FromString("absent")})).To(MatchError(metadata.ErrNotFound))
		g.Expect(hostsOf(s.Requests())).To(HaveEach(m1Host))
		g.Expect(summaryOf(s.Requests())).To(Equal([]string{"HEAD blob 200", "HEAD blob 404", "GET blob 404", "HEAD blob 404", "GET blob 404"}))
	})

	inBubble(t, "a blob of another size is not there, even one of none", func(t *testing.T, g *WithT) {
		for _, length := range []int64{0, 1} {
			s := newSite()
			s.client = editing(s.Registry, func(req *http.Request, resp *http.Response) {
				if strings.Contains(req.URL.Path, "/blobs/") {
					resp.ContentLength = length
				}
			}, onlyM1())
			blobs, blob := s.withBlob(t)
			g.Expect(blobs.Stat(t.Context(), blob)).To(MatchError(metadata.ErrNotFound))
			g.Expect(errorOf(readBlob(t.Context(), blobs, blob))).To(MatchError(metadata.ErrInvalidContent))
		}
	})

	inBubble(t, "it asks with GET a store that signs for nothing else", func(t *testing.T, g *WithT) {
		s := newSite(registryclient.WithTries(1))
		blobs, blob := s.withBlob(t)
		s.RedirectBlobs(m1Host, "store.example")
		s.Fail("store.example", fake.Status(403).When(func(r fake.Request) bool { return r.Method == http.MethodHead }))
		g.Expect(blobs.Stat(t.Context(), blob)).To(Succeed())
	})
}

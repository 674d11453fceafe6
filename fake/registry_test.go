package fake_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

// Users keep these in golden files, so no change may move them.
func TestDigestsNeverChange(t *testing.T) {
	r := fake.NewRegistry()
	image := fake.Image{
		Platform: "linux/arm/v7", Labels: map[string]string{"b": "<2>", "a": "é"},
		Files: map[string]string{"large": strings.Repeat("x", 70000), strings.Repeat("long/", 40) + "é": ""},
	}
	NewWithT(t).Expect([]digest.Digest{
		r.AddImage("r.example/app", fake.Image{}),
		r.AddImage("r.example/app", image),
		r.AddIndex("r.example/app", fake.Image{Docker: true}, fake.Image{Platform: "windows(10.0.1)/amd64", Docker: true}),
		r.AddRelease("r.example/app", fake.Release{Version: "4.18.3"}),
		r.AddRelease("r.example/app", fake.Release{Version: "4.18.3", Platforms: []string{"arm64"}, UpgradesFrom: []string{"4.17.0"}}),
	}).To(Equal([]digest.Digest{
		"sha256:1ea93098871b033ae343d9a226f7485dd7c2d60506ff2a24045647bb201859b6",
		"sha256:44524cc81103b02443a4e4372fe0d404787d720adba6f7d03fe4a9fe05bd2f79",
		"sha256:d517f656be51c0e62c7e6ef02e5425d82e5c0340bfac506fde20fb4aee4f38f9",
		"sha256:ac65e8d7278a01f18231d9a0b39f8c0ecc9fd7d85263c646d5d77cdf0805218e",
		"sha256:c035b130b577b2fe95d0e8d821c95d10ba5e72261d22d82b312a72aa869b42e3",
	}))
}

// get sends a request past the client, which would never send a wrong one.
func get(t *testing.T, r *fake.Registry, url, authorization string) (status int, body []byte) {
	req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	if authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	resp := must(r.Transport().RoundTrip(req))
	defer resp.Body.Close()
	if location := resp.Header.Get("Location"); location != "" {
		return resp.StatusCode, []byte(location)
	}
	return resp.StatusCode, must(io.ReadAll(resp.Body))
}

func TestStrictness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, r := NewWithT(t), fake.NewRegistry()
		blob := "/blobs/" + string(r.AddBlob("r.example/a", "", []byte("blob")).Digest)
		r.AddImage("r.example/b:v1", fake.Image{})
		status := func(path, authorization string) int {
			status, _ := get(t, r, "https://r.example/v2/"+path, authorization)
			return status
		}
		g.Expect(status("a"+blob, "")).To(Equal(200))
		g.Expect(status("b"+blob, "")).To(Equal(404), "blobs belong to a repository")
		g.Expect(status("b/manifests/v1", "")).To(Equal(404), "a manifest's type must be accepted")

		var secret struct {
			Auths map[string]struct{ Auth string }
		}
		g.Expect(json.Unmarshal(r.RequireLogin("r.example"), &secret)).To(Succeed())
		token := func(repository, authorization string) string {
			var reply struct{ Token string }
			_, body := get(t, r, "https://r.example/token?scope=repository:"+repository+":pull", authorization)
			g.Expect(json.Unmarshal(body, &reply)).To(Succeed())
			return "Bearer " + reply.Token
		}
		login := "Basic " + secret.Auths["r.example"].Auth
		forA := token("a", login)
		g.Expect(status("a"+blob, forA)).To(Equal(200))
		for _, wrong := range []string{"", login, token("b", login), token("a", "")} {
			g.Expect(status("a"+blob, wrong)).To(Equal(401), wrong)
		}

		r.RedirectBlobs("r.example", "store.example")
		_, signed := get(t, r, "https://r.example/v2/a"+blob, forA)
		for _, test := range []struct {
			url, authorization string
			want               int
		}{{string(signed), "", 200}, {string(signed), forA, 400}, {string(signed) + "0", "", 403}} {
			status, _ := get(t, r, test.url, test.authorization)
			g.Expect(status).To(Equal(test.want))
		}

		time.Sleep(5 * time.Minute)
		g.Expect(status("a"+blob, forA)).To(Equal(401), "tokens expire")
	})
}

func TestRanges(t *testing.T) {
	r := fake.NewRegistry()
	url := "https://r.example/v2/a/blobs/" + string(r.AddBlob("r.example/a", "", []byte("0123456789")).Digest)
	for _, test := range []struct {
		header                string
		fault                 fake.Fault
		status                int
		contentRange, content string
	}{
		{"bytes=4-", fake.Fault{}, 206, "bytes 4-9/10", "^456789$"},
		{"bytes=4-5", fake.Fault{}, 206, "bytes 4-5/10", "^45$"},
		{"bytes=8-99", fake.Fault{}, 206, "bytes 8-9/10", "^89$"},
		{"bytes=10-", fake.Fault{}, 416, "bytes */10", "RANGE_INVALID"},
		{"lines=4-", fake.Fault{}, 200, "", "^0123456789$"},
		{"bytes=2-", fake.CutBody(), 206, "bytes 2-9/10", "^234$"},
		{"bytes=6-", fake.CutBody(), 206, "bytes 6-9/10", "^$"},
		{"bytes=6-", fake.CutBodyAfter(3), 206, "bytes 6-9/10", "^678$"},
		{"bytes=2-", fake.CorruptBody(), 206, "bytes 2-9/10", "^23446789$"},
		{"bytes=6-", fake.CorruptBody(), 206, "bytes 6-9/10", "^6789$"},
	} {
		r.Fail("r.example", test.fault)
		req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
		req.Header.Set("Range", test.header)
		resp := must(r.Transport().RoundTrip(req))
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		r.Heal("r.example")
		g := NewWithT(t)
		g.Expect(resp).To(And(HaveHTTPStatus(test.status), HaveHTTPHeaderWithValue("Content-Range", test.contentRange)), test.header)
		g.Expect(string(body)).To(MatchRegexp(test.content), test.header)
	}
}

func TestChangingContent(t *testing.T) {
	g, r := NewWithT(t), fake.NewRegistry()
	client := r.Client(registryclient.WithTTL(0))
	pin := func(imageRef string) (digest.Digest, error) {
		ref, err := metadata.Pin(t.Context(), client, imageRef, nil)
		return ref.Digest, err
	}
	first, second := r.AddImage("r.example/app:v1", fake.Image{}), r.AddImage("r.example/app", fake.Image{Platform: "arm64"})
	g.Expect(errorOf(pin("r.example/app"))).To(MatchError(metadata.ErrNotFound), "no tag is not latest")
	r.Copy("r.example/app", "[FD00::1]:5000/copy")

	r.Tag("r.example/app:v1", second)
	g.Expect(pin("r.example/app:v1")).To(Equal(second))
	g.Expect(pin("[fd00:0::1]:5000/copy:v1")).To(Equal(first))
	r.Delete("r.example/app:v1")
	g.Expect(errorOf(pin("r.example/app:v1"))).To(MatchError(metadata.ErrNotFound))
	g.Expect(pin("r.example/app@" + string(second))).To(Equal(second))
	r.Delete("r.example/app")
	g.Expect(errorOf(pin("r.example/app@" + string(second)))).To(MatchError(metadata.ErrNotFound))

	g.Expect(r.TakeRequests()[0]).To(Equal(fake.Request{Method: "GET", Host: "r.example", Kind: fake.ManifestRequest, Repository: "app", Name: "latest", Status: 404}))
	g.Expect(r.Requests()).To(BeEmpty())
}

func TestMistakesInSetUpPanic(t *testing.T) {
	r := fake.NewRegistry()
	d := r.AddImage("r.example/app:v1", fake.Image{})
	for _, mistake := range []func(){
		func() { r.AddImage("NOT VALID", fake.Image{}) },
		func() { r.AddImage("r.example/app", fake.Image{Platform: "multi"}) },
		func() { r.AddImage("r.example/app@"+string(d), fake.Image{}) },
		func() { r.AddRelease("r.example/app", fake.Release{}) },
		func() { r.Tag("r.example/other:v1", d) },
		func() { r.Delete("r.example/app:absent") },
		func() { r.Copy("r.example/absent", "r.example/b") },
		func() { r.Copy("r.example/app:v1", "r.example/b") },
		func() { r.Fail("https://r.example", fake.Hang()) },
		func() { r.RevokeLogin(nil) },
		func() { r.Client(registryclient.WithTTL(-1)) },
	} {
		NewWithT(t).Expect(mistake).To(PanicWith(HavePrefix("fake: ")))
	}
	NewWithT(t).Expect(r.Client().GetManifest(t.Context(), "r.example/app:v1", nil)).NotTo(BeNil(), "no lock is left held")
}

func TestFaultsOverARealConnection(t *testing.T) {
	for name, test := range map[string]struct {
		fault fake.Fault
		want  string
	}{
		"Status": {fake.Status(502), "502 Bad Gateway"}, "Refuse": {fake.Refuse(), "the connection was dropped"},
		"Hang": {fake.Hang(), "timed out waiting"}, "CutBody": {fake.CutBody(), "cut short"},
		"StallBody": {fake.StallBody(), "stalled"}, "CorruptBody": {fake.CorruptBody(), "does not match the digest"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, r := NewWithT(t), fake.NewRegistry()
			server := must(r.Listen("127.0.0.1:0"))
			defer server.Close()
			imageRef := fmt.Sprintf("%s/app@%s", server.Host, r.AddImage(server.Host+"/app", fake.Image{}))
			client := must(registryclient.New(registryclient.WithCABundle(server.CABundle), registryclient.WithResponseTimeout(2*time.Second),
				registryclient.WithTries(1), registryclient.WithPassOverFor(0)))
			defer client.CloseIdleConnections()
			r.Fail(server.Host, test.fault.Times(1))
			g.Expect(errorOf(client.GetManifest(t.Context(), imageRef, nil))).To(MatchError(ContainSubstring(test.want)))
			g.Expect(client.GetManifest(t.Context(), imageRef, nil)).NotTo(BeNil())
		})
	}
}

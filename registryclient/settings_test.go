package registryclient_test

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestTheProxyCanBeChangedForEachScheme(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	registry.AddImage("site.invalid/app:v1", fake.Image{})
	server := must(registry.Listen("127.0.0.1:0", "site.invalid"))
	defer server.Close()
	var tunnels [2]atomic.Int64
	var urls [2]string
	for i := range urls {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			tunnels[i].Add(1)
			testnet.Tunnel(server.Host)(w, req)
		}))
		defer proxy.Close()
		urls[i] = proxy.URL
	}
	// No CA is given, so this passes only if "*" makes the host insecure.
	client := must(registryclient.New(registryclient.WithTTL(0), registryclient.WithInsecureHosts("*"), registryclient.WithProxies(&registryclient.Proxy{HTTP: urls[1], HTTPS: urls[0]})))
	defer client.CloseIdleConnections()
	tunnelsAfterALookUp := func() []int64 {
		must(client.ForMirrors(nil).GetManifest(t.Context(), "site.invalid/app:v1", nil))
		return []int64{tunnels[0].Load(), tunnels[1].Load()}
	}
	g.Expect(tunnelsAfterALookUp()).To(Equal([]int64{1, 0}))
	g.Expect(client.SetProxy(&registryclient.Proxy{HTTPS: "ftp://u:s3cr3t@p"})).To(MatchError(Not(ContainSubstring("s3cr3t"))))
	g.Expect(tunnelsAfterALookUp()).To(Equal([]int64{1, 0}))
	g.Expect(client.SetProxy(&registryclient.Proxy{HTTP: urls[0], HTTPS: urls[1]})).To(Succeed())
	g.Expect(tunnelsAfterALookUp()).To(Equal([]int64{1, 1}))
}

func TestAnyPlatformTakesAnImageThatIsThere(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	registry.AddIndex("a.example/app:v1", fake.Image{Platform: "mips"}, fake.Image{Platform: "mips64"}, fake.Image{Platform: runtime.GOARCH})
	for _, want := range []string{runtime.GOARCH, "mips", "mips64"} {
		image := must(registry.Client().GetMetadata(t.Context(), "a.example/app:v1", nil, metadata.AnyPlatform()))
		g.Expect(image.Config.Architecture).To(Equal(want))
		registry.Delete(image.Manifest.Ref.String())
	}
	_, err := registry.Client().GetMetadata(t.Context(), "a.example/app:v1", nil, metadata.AnyPlatform())
	g.Expect(err).To(MatchError(metadata.ErrNotFound))
}

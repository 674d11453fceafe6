package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/demosite"
	"github.com/releasemeta/releasemeta/internal/testdrive"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
)

const manualHost = "mirror.lab:5000"

// manualSite is the disconnected site that the manual's commands run at.
type manualSite struct {
	// dir is the working directory, and env has the administrator logged in to the mirror and trusting its CA.
	dir string
	env []string
}

func newManualSite(t *testing.T, fault string) *manualSite {
	s, registry := &manualSite{dir: t.TempDir()}, fake.NewRegistry()
	server := must(registry.Listen("127.0.0.1:0", "mirror.lab"))
	t.Cleanup(func() { server.Close() })
	demo := demosite.New(registry, manualHost, server.CABundle)
	for name, content := range demo.Files { // Most sites have no policy, and here the proxy keeps the sources away.
		demo.Files[name] = strings.ReplaceAll(content, ", mirrorSourcePolicy: NeverContactSource", "")
	}
	must(0, demo.Write(s.dir))
	component := func(name string) *metadata.Manifest {
		return must(registry.Client().GetManifest(t.Context(), demosite.ComponentRepository+":4.18.3-"+name, nil))
	}
	written := &drive{site: &site{t: t}, Archive: demo.Drive, cli: testdrive.BlobPath(component("cli").Layers[1].Digest)}
	must(0, os.Rename(written.write(), filepath.Join(s.dir, "drive")))

	switch fault {
	case "":
	case "the drive's second tar is cut short":
		must(0, os.Truncate(filepath.Join(s.dir, "drive", "mirror_000002.tar"), 600))
	case "the mirror lacks two images":
		for _, name := range []string{"console", "etcd"} {
			registry.Delete(manualHost + "/openshift/release@" + string(component(name).Descriptor.Digest))
		}
	case "the mirror lacks an operator's image":
		registry.Delete(manualHost + "/ops/logging/operator@" + string(demo.Pin(demosite.Operators+"/logging/operator:6.1.0").Digest))
	case "the mirror has a corrupt layer":
		layer := string(component("etcd").Layers[1].Digest)
		registry.Fail(manualHost, fake.CorruptBody().When(func(r fake.Request) bool { return r.Name == layer }))
	default:
		t.Fatalf("the manual names an unknown fault, %q", fault)
	}

	programs := t.TempDir()
	must(0, os.Symlink(must(os.Executable()), filepath.Join(programs, "releasemeta")))
	s.env = []string{
		"PATH=" + programs + ":" + os.Getenv("PATH"), "HTTPS_PROXY=" + airGap(t, server.Host), "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + programs,
		"REGISTRY_AUTH_FILE=" + filepath.Join(s.dir, "pull-secret.json"), "SSL_CERT_FILE=" + filepath.Join(s.dir, "mirror-ca.pem"),
	}
	return s
}

// airGap returns the URL of a proxy that leads the mirror's name to an address, and drops all else.
func airGap(t *testing.T, mirrorAddress string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !strings.EqualFold(req.Host, manualHost) {
			panic(http.ErrAbortHandler)
		}
		testnet.Tunnel(mirrorAddress)(w, req)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

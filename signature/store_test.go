package signature_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/releasemeta/releasemeta/signature"
)

var (
	raw, hex = string(signedBy(alice, release)), release.Encoded()
	asJSON   = signatureConfigMap(release, []byte(raw))
	asYAML   = fmt.Sprintf("apiVersion: v1\nbinaryData:\n  sha256-%s-0: eA==\n  sha256-%s-7: %s\nkind: ConfigMap\n", another.Encoded(), hex, base64.StdEncoding.EncodeToString([]byte(raw)))
)

func TestDirectories(t *testing.T) {
	type files = map[string]string
	ocName, unsigned := "signature-sha256-"+hex[:16]+".json", failWith("Unsigned", "")
	copies, tooMany := files{"signature-999": raw}, files{}
	for i := range 200 {
		copies[fmt.Sprint("signature-", i)] = "x"
		tooMany[fmt.Sprint("signature-", i)] = fmt.Sprint(i)
	}
	for name, c := range map[string]struct {
		files files
		want  types.GomegaMatcher
	}{
		"a store's layout is read":            {files{"sha256=" + hex + "/signature-1": "x", "sha256=" + hex + "/signature-2": raw}, Succeed()},
		"a lookaside's layout is read":        {files{"release@sha256=" + hex + "/signature-1": raw}, Succeed()},
		"skopeo's directory is read":          {files{"manifest.json": "{}", "signature-1": raw}, Succeed()},
		"oc's directory is read":              {files{"config/" + ocName: asJSON}, Succeed()},
		"oc-mirror v1's workspace is read":    {files{"oc-mirror-workspace/results-17/release-signatures/" + ocName: asJSON}, Succeed()},
		"oc-mirror's raw files are read":      {files{"working-dir/signatures/4.18.3-x86_64-sha256-" + hex: raw}, Succeed()},
		"oc-mirror's ConfigMap is read":       {files{"working-dir/cluster-resources/signature-configmap.yaml": asYAML}, Succeed()},
		"a ConfigMap may have any name":       {files{"mine.YML": asYAML}, Succeed()},
		"a broken file does not hide another": {files{"signature-configmap.json": asJSON[:50], "signature-configmap.yaml": asYAML}, Succeed()},
		"copies count once against the limit": {copies, Succeed()},
		"too many signatures are refused":     {tooMany, failWith("InvalidContent", "limit of 128 signatures")},
		"unrelated files are skipped":         {files{"idms.yaml": "kind: ImageDigestMirrorSet", "broken.json": "{", "mirror.tar": raw, "a.yaml/b": ""}, unsigned},
		"other digests are skipped":           {files{"sha256=" + another.Encoded() + "/signature-1": "x", "a.json": signatureConfigMap(another, nil)}, unsigned},
		"other directories are not searched":  {files{"blobs/" + ocName: asJSON}, unsigned},
		"a cut ConfigMap is not unsigned":     {files{"mine.json": asJSON[:200]}, failWith("Unknown", "mine.json: not YAML or JSON")},
		"an emptied one is not unsigned":      {files{ocName: ""}, failWith("Unknown", ocName)},
		"bad base64 is not unsigned":          {files{"a.json": strings.Replace(asJSON, `-1":"`, `-1":"!`, 1)}, failWith("InvalidContent", "base64")},
		"a large signature is refused":        {files{"signature-1": raw + strings.Repeat(" ", 64<<10)}, failWith("Untrusted", "limit of 64 KiB")},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(verifyRelease(t, keysOf(armored(alice)), must(signature.LoadStore(writeFiles(t, c.files))))).To(c.want)
		})
	}
}

func TestSignatureFilesAsTheyAreSaved(t *testing.T) {
	for name, text := range map[string]string{"JSON": asJSON + "\n", "YAML": asYAML, "a List": `{"kind":"List","items":[{"kind":"Secret"},` + asJSON + "]}"} {
		for way, save := range savedAs {
			dir := writeFiles(t, map[string]string{"a.yaml": save(text)})
			for _, path := range []string{dir, filepath.Join(dir, "a.yaml")} {
				NewWithT(t).Expect(verifyRelease(t, keysOf(armored(alice)), must(signature.LoadStore(path)))).To(Succeed(), "%s %s", name, way)
			}
		}
	}
}

func TestNamedFiles(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		want    types.GomegaMatcher
	}{
		"a signature is read under any name": {raw, Succeed()},
		"an empty List has none":             {"apiVersion: v1\nitems: []\nkind: List\n", failWith("Unsigned", "")},
		"an empty file is refused":           {"", MatchError(ContainSubstring("holds no ConfigMap"))},
		"other objects are refused":          {"kind: ImageDigestMirrorSet", MatchError(ContainSubstring("holds no ConfigMap"))},
		"armour is refused":                  {"-----BEGIN PGP MESSAGE-----\n", MatchError(ContainSubstring("armoured"))},
		"a large file is refused":            {asJSON + strings.Repeat(" ", 4<<20), MatchError(ContainSubstring("limit of 4 MiB"))},
	} {
		t.Run(name, func(t *testing.T) {
			store, err := signature.LoadStore(filepath.Join(writeFiles(t, map[string]string{"file": c.content}), "file"))
			if err == nil {
				err = verifyRelease(t, keysOf(armored(alice)), store)
			}
			NewWithT(t).Expect(err).To(c.want)
		})
	}
}

func TestAMissingPathIsShownSafely(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a\x1b")
	want := And(MatchError(fs.ErrNotExist), MatchError(And(ContainSubstring(`a\x1b`), Not(ContainSubstring("\x1b")))))
	NewWithT(t).Expect(signature.LoadStore(path)).Error().To(want)
	NewWithT(t).Expect(signature.LoadKeys(path)).Error().To(want)
}

func TestListedObjects(t *testing.T) {
	// These have the JSON of a typed client's objects, which have no kind.
	type configMap struct {
		BinaryData map[string][]byte `json:"binaryData,omitempty"`
	}
	type list struct {
		Items []configMap `json:"items"`
	}
	type unstructured struct{ Object json.RawMessage }
	signed := configMap{map[string][]byte{"sha256-" + hex + "-1": []byte(raw)}}
	for name, store := range map[string]signature.Store{
		"typed objects": must(signature.ObjectStore(configMap{}, signed)),
		"a typed list":  must(signature.ObjectStore(&list{[]configMap{signed}}, nil)),
		"unstructured":  must(signature.ObjectStore(unstructured{json.RawMessage(asJSON)})),
	} {
		NewWithT(t).Expect(verifyRelease(t, keysOf(armored(alice)), store)).To(Succeed(), name)
	}
	NewWithT(t).Expect(verifyRelease(t, keysOf(armored(alice)), must(signature.ObjectStore(list{})))).To(MatchError(signature.ErrUnsigned))
}

// handlerTransport answers requests with no socket.
type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, req)
	return recorder.Result(), req.Context().Err()
}

func TestAStoreAtAURL(t *testing.T) {
	const storeURL = "https://user:hunter2@store.example/release/?token=hunter2"
	other := string(signedBy(mallory, release))
	for name, c := range map[string]struct {
		bodies []string
		// then is the status of every later number.
		then, requests int
		want           types.GomegaMatcher
	}{
		"it is read up to the first gap":            {[]string{other, raw}, 404, 3, Succeed()},
		"a later failure does not matter":           {[]string{raw}, 500, 2, Succeed()},
		"not found is unsigned":                     {nil, 404, 1, failWith("Unsigned", "")},
		"an outage is not unsigned":                 {nil, 503, 1, failWith("Unavailable", "https://store.example/release/: store unavailable: HTTP 503")},
		"a refusal is not untrusted":                {[]string{other}, 403, 2, failWith("Unauthorized", "HTTP 403")},
		"a rate limit is named":                     {nil, 429, 1, failWith("RateLimited", "")},
		"a store that never ends is asked for nine": {nil, 200, 9, failWith("Untrusted", "not a binary OpenPGP message")},
		"a large answer is refused":                 {[]string{strings.Repeat("x", 1<<20)}, 404, 2, failWith("Untrusted", "limit of 64 KiB")},
	} {
		t.Run(name, func(t *testing.T) {
			g, requests := NewWithT(t), 0
			client := &http.Client{Transport: handlerTransport(func(w http.ResponseWriter, req *http.Request) {
				requests++
				g.Expect(req.URL.RequestURI()).To(Equal(fmt.Sprintf("/release/sha256=%s/signature-%d?token=hunter2", hex, requests)))
				g.Expect(req.Header).To(HaveKey("Authorization"))
				if requests > len(c.bodies) {
					w.WriteHeader(c.then)
					return
				}
				must(io.WriteString(w, c.bodies[requests-1]))
			})}
			err := verifyRelease(t, keysOf(armored(alice)), must(signature.URLStore(storeURL, client)))
			g.Expect(err).To(c.want)
			g.Expect(fmt.Sprint(err)).NotTo(ContainSubstring("hunter2"))
			g.Expect(requests).To(Equal(c.requests))
		})
	}
}

func TestAURLsFailuresHaveAClassAndNoSecret(t *testing.T) {
	g, server := NewWithT(t), httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	noSecret := MatchError(Not(ContainSubstring("hunter2")))
	store := must(signature.URLStore(server.URL+"?token=hunter2", &http.Client{Transport: &http.Transport{}}))
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	g.Expect(store.Signatures(t.Context(), release)).Error().To(And(failWith("TLS", "certificate"), noSecret))
	g.Expect(store.Signatures(ended, release)).Error().To(And(failWith("Canceled", ""), noSecret))
	g.Expect(store.Signatures(t.Context(), "sha256:../..")).Error().To(failWith("InvalidReference", ""))
	for _, invalid := range []string{"https://user:hunter2/x@store.example", "ftp://user:hunter2@store.example", "store.example/hunter2"} {
		g.Expect(signature.URLStore(invalid, nil)).Error().To(noSecret)
	}
}

func FuzzSignatureFile(f *testing.F) {
	for _, seed := range []string{raw, asJSON, asYAML} {
		f.Add(seed)
	}
	keys := keysOf(armored(bob))
	f.Fuzz(func(t *testing.T, file string) {
		store, err := signature.ParseFile([]byte(file))
		if err == nil {
			err = verifyRelease(t, keys, store)
		}
		NewWithT(t).Expect(err).To(MatchError(Not(MatchRegexp(`[[:cntrl:]]`))))
	})
}

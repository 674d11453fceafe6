//go:build interop

package interop_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
)

// corruptParts returns the hex digits of the digests that a report says to remove.
func corruptParts(t *testing.T, report string) (hashes []string) {
	for _, named := range regexp.MustCompile(`(?m)^  \S+@sha256:(\w+)$`).FindAllStringSubmatch(report, -1) {
		hashes = append(hashes, named[1])
	}
	NewWithT(t).Expect(hashes).NotTo(BeEmpty(), report)
	return hashes
}

// removeAsAdvised takes the paths from the report's own words, so that wrong advice fails the test.
func removeAsAdvised(t *testing.T, report, product, storage string) {
	advice := regexp.MustCompile(`in ` + product + `.*, remove (\S+)`).FindStringSubmatch(report)
	NewWithT(t).Expect(advice).NotTo(BeEmpty(), report)
	for _, hash := range corruptParts(t, report) {
		for _, path := range must(filepath.Glob(filepath.Join(storage, strings.ReplaceAll(advice[1], "HASH", hash)))) {
			must(0, os.RemoveAll(path))
		}
	}
}

func (w *workstation) mirrorAsAdvised(t *testing.T, report string) {
	g, command := NewWithT(t), regexp.MustCompile(`oc image mirror -f .*`).FindString(report)
	g.Expect(command).NotTo(BeEmpty(), report)
	output, status := w.run(t, "/bin/sh", "-c", command)
	g.Expect(status).To(BeZero(), output)
}

// ask sends one request about the release's repository, and returns what arrives of the body.
func (r *realRegistry) ask(method, kind string, d digest.Digest, header http.Header) (status int, body []byte) {
	transport := transportTo(r.host, r.ca)
	defer transport.CloseIdleConnections()
	request := must(http.NewRequestWithContext(r.t.Context(), method, fmt.Sprintf("https://%s/v2/%s/%s/%s", r.host, releaseRepository, kind, d), nil))
	if header != nil {
		request.Header = header
	}
	request.SetBasicAuth(user, password)
	response := must(transport.RoundTrip(request))
	defer response.Body.Close()
	body, _ = io.ReadAll(response.Body)
	return response.StatusCode, body
}

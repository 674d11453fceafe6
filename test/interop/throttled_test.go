//go:build interop

package interop_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/release"
)

var protocols = []string{"HTTP/1.1", "HTTP/2.0"}

// startThrottledMirror returns a release that a registry has whole, and that is mirrored at that registry's proxy.
func startThrottledMirror(t *testing.T) (*mirroredRelease, *nginx) {
	registry := startRegistry(t, "127.0.0.1")
	proxy := newNginx(t, registry)
	m := newMirroredRelease(t, registry.ca, registry.host, proxy.host, dozenComponents()...)
	registry.push(m.origin, m.tags...)
	return m, proxy
}

func TestAMirrorBehindNginxIsPresent(t *testing.T) {
	t.Parallel()
	m, proxy := startThrottledMirror(t)
	for name, limits := range map[string]string{
		"though limit_req refuses requests":  "limit_req_zone $server_port zone=all:1m rate=20r/s; limit_req zone=all burst=5 nodelay;",
		"though limit_conn refuses requests": "limit_conn_zone $server_port zone=all:1m; limit_conn all 2;",
	} {
		for _, protocol := range protocols {
			t.Run(name+" over "+protocol, func(t *testing.T) {
				g := NewWithT(t)
				proxy.start(t, protocol, limits)
				report, log := m.check(t, release.CheckOptions{}), proxy.log()
				t.Log(log)
				g.Expect(report.Status()).To(Equal(release.Present), "%+v", report)
				g.Expect(report.Components).To(HaveLen(12))
				g.Expect(report.Warnings).To(BeEmpty())
				g.Expect(log).To(HaveEach(HaveField("Protocol", protocol)))
				g.Expect(log).To(ContainElement(And(HaveField("Status", http.StatusServiceUnavailable), HaveField("Limits", "REJECTED"))))

				// skopeo does not wait for a limit, so it judges the registry behind it.
				g.Expect(m.pull(t, m.imageRef)).To(Succeed())
			})
		}
	}
}

func TestTheCheckDoesNotLengthenAQueueInNginx(t *testing.T) {
	t.Parallel()
	m, proxy := startThrottledMirror(t)
	for _, protocol := range protocols {
		t.Run("over "+protocol, func(t *testing.T) {
			g := NewWithT(t)
			proxy.start(t, protocol, "limit_req_zone $server_port zone=all:1m rate=8r/s; limit_req zone=all burst=1000;")
			report, log := m.check(t, release.CheckOptions{}), proxy.log()
			t.Log(log)
			g.Expect(report.Status()).To(Equal(release.Present), "%+v", report)
			g.Expect(log.limits()).To(HaveKeyWithValue("DELAYED", BeNumerically(">", len(log)/2)))

			// Until one slow answer has come, a queue looks like a dead connection, so a request may be copied.
			const copies = 2
			distinct := len(countBy(log, func(r loggedRequest) string { return r.Request }))
			g.Expect(len(log)-log.statuses()[http.StatusUnauthorized]).To(BeNumerically("<=", distinct+copies), "%+v", []loggedRequest(log))
			// HTTP/1.1 needs a connection for each request in flight, and all blobs are asked for at once.
			needed := map[string]int{"HTTP/1.1": log.statuses()[http.StatusPartialContent], "HTTP/2.0": 1}[protocol]
			g.Expect(log.connections()).To(BeNumerically("<=", needed+copies))
			g.Expect(m.pull(t, m.atMirror(t, "component-0"))).To(Succeed())
		})
	}
}

func TestTheCommandOutlastsARestartOfNginx(t *testing.T) {
	t.Parallel()
	const limits, outage = "limit_req_zone $server_port zone=all:1m rate=10r/s; limit_req zone=all burst=5 nodelay;", 2 * time.Second
	m, proxy := startThrottledMirror(t)
	releasemeta := newTools(t, m.secret, m.ca).releasemeta
	blobsServed := func() int {
		return countBy(proxy.log(), func(r loggedRequest) bool {
			return r.Status == http.StatusPartialContent && strings.Contains(r.Request, "/blobs/")
		})[true]
	}
	for _, protocol := range protocols {
		t.Run("over "+protocol, func(t *testing.T) {
			g, report, status, exited := NewWithT(t), "", 0, make(chan struct{})
			proxy.start(t, protocol, limits)
			go func() {
				defer close(exited)
				report, status = m.checkWith(t, releasemeta)
			}()
			g.Eventually(blobsServed).WithTimeout(time.Minute).Should(BeNumerically(">=", 3))
			proxy.kill()
			t.Log("before:", proxy.log())
			g.Consistently(exited).WithTimeout(outage).ShouldNot(BeClosed())

			proxy.start(t, protocol, limits)
			g.Eventually(exited).WithTimeout(2 * time.Minute).Should(BeClosed())
			t.Log("after:", proxy.log())
			g.Expect(status).To(BeZero(), report)
			g.Expect(report).To(HaveSuffix("13 of 13 images present, 0 missing, 0 unknown\n"))
			g.Expect(blobsServed()).To(BeNumerically(">=", 3), "there were blobs left to ask for")
		})
	}
}

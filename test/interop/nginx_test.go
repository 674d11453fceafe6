//go:build interop

package interop_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// nginxConfig has one process, so that killing it leaves no worker behind.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	scgi_temp_path temp;
	uwsgi_temp_path temp;
	log_format requests escape=json '{"Connection": $connection, "Status": $status, "Protocol": "$server_protocol", '
		'"Request": "$request_method $request_uri $http_range", "Limits": "$limit_req_status$limit_conn_status"}';
	access_log access.log requests;
	%s
	server {
		listen %s ssl %s;
		ssl_certificate %[4]s/tls.crt;
		ssl_certificate_key %[4]s/tls.key;
		location / {
			proxy_pass https://%[5]s;
			proxy_set_header Host $http_host;
		}
	}
}
`

// nginx is a proxy in front of a registry, with the same certificate.
type nginx struct {
	host, dir string
	registry  *realRegistry
	kill      func()
}

// newNginx only picks an address, so that it can be started with several settings in turn.
func newNginx(t *testing.T, registry *realRegistry) *nginx {
	return &nginx{host: freeAddress(t, "127.0.0.1"), registry: registry}
}

// start begins a new access log. limits are directives of the http block.
func (n *nginx) start(t *testing.T, protocol, limits string) {
	listenOption := map[string]string{"HTTP/2.0": "http2"}[protocol]
	n.dir = t.TempDir()
	config := writeFile(t, n.dir, "nginx.conf", fmt.Appendf(nil, nginxConfig, limits, n.host, listenOption, filepath.Dir(n.registry.config), n.registry.host))
	n.kill = serve(t, exec.CommandContext(t.Context(), program(t, "nginx"), "-p", n.dir, "-c", config, "-e", "stderr"), n.host) //nolint:gosec // The test's own files.
}

type loggedRequest struct {
	Connection, Status int
	Protocol, Request  string
	// Limits is what the limit did with it: PASSED, DELAYED or REJECTED.
	Limits string
}

type accessLog []loggedRequest

func (n *nginx) log() (log accessLog) {
	for line := range bytes.Lines(must(os.ReadFile(filepath.Join(n.dir, "access.log")))) {
		var request loggedRequest
		if json.Unmarshal(line, &request) == nil { // The last line may be half written.
			log = append(log, request)
		}
	}
	return log
}

func countBy[K comparable](log accessLog, key func(loggedRequest) K) map[K]int {
	counts := map[K]int{}
	for _, request := range log {
		counts[key(request)]++
	}
	return counts
}

func (l accessLog) connections() int {
	return len(countBy(l, func(r loggedRequest) int { return r.Connection }))
}

func (l accessLog) statuses() map[int]int {
	return countBy(l, func(r loggedRequest) int { return r.Status })
}

func (l accessLog) limits() map[string]int {
	return countBy(l, func(r loggedRequest) string { return r.Limits })
}

func (l accessLog) String() string {
	return fmt.Sprintf("%d requests on %d connections: %v, %v", len(l), l.connections(), l.statuses(), l.limits())
}

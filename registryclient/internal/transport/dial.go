package transport

import (
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

func newHTTPTransport(config Config) *http.Transport {
	transport := &http.Transport{
		DialContext:            newDialer(config.ConnectTimeout).DialContext,
		TLSHandshakeTimeout:    config.ConnectTimeout,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           4 * config.MaxPerHost,
		MaxIdleConnsPerHost:    config.MaxPerHost,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 256 << 10,
		// Without pings, every later request would be sent into an HTTP/2 connection that has died.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 15 * time.Second},
	}
	// http.ProxyFromEnvironment would keep the first environment that the process showed it.
	useProxy(transport, httpproxy.FromEnvironment())
	return transport
}

func newDialer(timeout time.Duration) *net.Dialer {
	// Control sees the address after DNS, so no name that this dialer resolves can lead to a link-local
	// address, where most clouds have their metadata service.
	return &net.Dialer{Timeout: timeout, Control: func(_, hostPort string, _ syscall.RawConn) error { return refuseLinkLocal(hostPort) }}
}

// refuseLinkLocal returns a failure if host[:port] is a link-local address.
func refuseLinkLocal(host string) error {
	if addr, ok := address.Literal(host); ok && isLinkLocal(addr.Unmap()) {
		return failure.Blocked("its address is link-local, which is refused").Because(metadata.ErrHostRefused)
	}
	return nil
}

func isLinkLocal(addr netip.Addr) bool {
	return addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast()
}

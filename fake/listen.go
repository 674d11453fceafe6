package fake

import (
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/releasemeta/releasemeta/internal/testnet"
)

// Server is a [Registry] on a real address.
type Server struct {
	// Host is the address as an image name has it, such as [::1]:41873.
	Host string
	// CABundle is the PEM certificate to trust.
	CABundle []byte

	server *http.Server
	done   chan struct{}
}

// Listen serves the registry over TLS, with HTTP/1.1 and HTTP/2, on an address such as "[::1]:0".
// Add images under the server's Host. Its certificate is valid for that address, and for names,
// which a test's dialer may lead there; a request is answered as the host that it names.
func (r *Registry) Listen(address string, names ...string) (*Server, error) {
	listener, err := net.Listen("tcp", address) //nolint:noctx // Close is what ends it.
	if err != nil {
		return nil, err
	}
	hostPort := listener.Addr().String()
	ip, _, _ := net.SplitHostPort(hostPort)
	pair, err := testnet.SelfSigned(append([]string{ip}, names...)...)
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	r.AddHost(hostPort)
	s := &Server{Host: hostPort, CABundle: pair.CertPEM, done: make(chan struct{}), server: &http.Server{
		Handler:           http.HandlerFunc(r.relay),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{pair.TLS}, MinVersion: tls.VersionTLS12},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // Tests fail handshakes on purpose.
	}}
	go func() {
		defer close(s.done)
		_ = s.server.ServeTLS(listener, "", "") // It returns when Close is called.
	}()
	return s, nil
}

// Close stops the server and drops its connections.
func (s *Server) Close() error {
	err := s.server.Close()
	<-s.done
	return err
}

func (r *Registry) relay(w http.ResponseWriter, req *http.Request) {
	resp, err := r.Transport().RoundTrip(req)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer resp.Body.Close()
	maps.Copy(w.Header(), resp.Header)
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	w.WriteHeader(resp.StatusCode)
	if _, err := io.Copy(flushingWriter{w}, resp.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// flushingWriter sends the first half of a body before the second is cut or stalls.
type flushingWriter struct{ w http.ResponseWriter }

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

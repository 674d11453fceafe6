package testnet

import (
	"io"
	"net"
	"net/http"
)

// Tunnel returns a proxy that leads every CONNECT to one address, and drops other requests.
func Tunnel(address string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodConnect {
			panic(http.ErrAbortHandler)
		}
		upstream, err := new(net.Dialer).DialContext(req.Context(), "tcp", address)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // The copies will fail too.
		go func() {
			defer client.Close()
			_, _ = io.Copy(client, upstream)
		}()
		_, _ = io.Copy(upstream, client)
	}
}

package fake

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/oci"
)

type reply struct {
	status int
	header http.Header
	body   []byte
}

func errorReply(status int, code string) reply {
	rep := contentReply("application/json", "", fmt.Appendf(nil, `{"errors":[{"code":%q,"message":%q}]}`, code, http.StatusText(status)))
	rep.status = status
	return rep
}

func contentReply(mediaType string, d digest.Digest, body []byte) reply {
	header := http.Header{"Content-Type": {mediaType}, "Content-Length": {strconv.Itoa(len(body))}}
	if d != "" {
		header.Set("Docker-Content-Digest", string(d))
	}
	return reply{http.StatusOK, header, body}
}

// transport is the registry's only way in: the listener hands its requests to it too.
type transport struct{ registry *Registry }

// InMemory lets a client take certificates and proxies that it will never need.
func (transport) InMemory() {}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	r, ctx, seen := t.registry, req.Context(), describeRequest(req)
	r.mu.Lock()
	logged := seen
	r.requests = append(r.requests, &logged)
	h, exists := r.hosts[seen.Host]
	var delay time.Duration
	if exists {
		delay = h.delay
	}
	r.mu.Unlock()
	if !exists {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Err: "no such host", Name: seen.Host, IsNotFound: true}}
	}

	fault := r.faultFor(seen, false)
	if err := fault.hold(ctx, delay); err != nil {
		return nil, err
	}
	r.mu.Lock()
	rep := r.answer(req, &seen, &fault.Fault)
	logged.Status = rep.status
	r.mu.Unlock()

	resp := &http.Response{
		StatusCode: rep.status, Status: strconv.Itoa(rep.status) + " " + http.StatusText(rep.status),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: rep.header, ContentLength: int64(len(rep.body)), Body: io.NopCloser(bytes.NewReader(rep.body)), Request: req,
	}
	if req.Method == http.MethodHead {
		resp.Body = http.NoBody
	} else if rep.status == http.StatusOK && len(rep.body) > 0 && (seen.Kind == ManifestRequest || seen.Kind == BlobRequest) {
		fault := r.faultFor(seen, true)
		resp.Body = io.NopCloser(fault.spoil(ctx, rep.body))
	}
	return resp, nil
}

// hold plays out all that happens before an answer.
func (f *activeFault) hold(ctx context.Context, delay time.Duration) error {
	if f.connection != nil {
		return f.connection
	}
	if f.hang {
		if err := await(ctx, f.healed); err != nil {
			return err
		}
	}
	if delay > 0 {
		return await(ctx, time.After(delay))
	}
	return ctx.Err()
}

func await[T any](ctx context.Context, event <-chan T) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *activeFault) spoil(ctx context.Context, body []byte) io.Reader {
	half := len(body) / 2
	first, second := bytes.NewReader(body[:half]), bytes.NewReader(body[half:])
	switch f.body {
	case cutBody:
		return io.MultiReader(first, pause(func() error { return io.ErrUnexpectedEOF }))
	case stalledBody:
		return io.MultiReader(first, pause(func() error { return await(ctx, f.healed) }), second)
	case corruptBody:
		body = slices.Clone(body)
		body[half] ^= 1
	case wholeBody:
	}
	return bytes.NewReader(body)
}

// pause is a reader of nothing, which ends or fails when its function returns.
type pause func() error

func (p pause) Read([]byte) (int, error) {
	if err := p(); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

func (r *Registry) answer(req *http.Request, seen *Request, fault *Fault) reply {
	h := r.hosts[seen.Host]
	switch {
	case fault.status != 0:
		rep := errorReply(fault.status, "UNKNOWN")
		if fault.retryAfter > 0 {
			rep.header.Set("Retry-After", fmt.Sprintf("%.0f", math.Ceil(fault.retryAfter.Seconds())))
		}
		return rep
	case req.URL.Scheme == "http":
		return errorReply(http.StatusBadRequest, "UNSUPPORTED") // As a TLS server answers plain HTTP.
	case seen.Kind == TokenRequest && req.Method != http.MethodGet:
		return errorReply(http.StatusNotFound, "UNSUPPORTED") // There is no OAuth 2 flow.
	case req.Method != http.MethodGet && req.Method != http.MethodHead:
		return errorReply(http.StatusMethodNotAllowed, "UNSUPPORTED")
	case seen.Kind == TokenRequest:
		return r.issueToken(req, seen.Host)
	case strings.HasPrefix(req.URL.Path, "/store/"):
		return r.answerAsStore(req, seen)
	}
	if challenge := r.challenge(req, seen, h.login); challenge != "" {
		rep := errorReply(http.StatusUnauthorized, "UNAUTHORIZED")
		rep.header.Set("WWW-Authenticate", challenge)
		return rep
	}
	switch repo := r.repositories[seen.Host+"/"+seen.Repository]; {
	case req.URL.Path == "/v2/":
		return contentReply("application/json", "", []byte("{}"))
	case repo == nil:
		return errorReply(http.StatusNotFound, "NAME_UNKNOWN")
	case seen.Kind == ManifestRequest:
		return repo.answerManifest(req, seen.Name)
	default:
		return r.answerBlob(repo, seen, h.blobStore)
	}
}

func (r *repository) answerManifest(req *http.Request, name string) reply {
	d, isTag := r.tags[name]
	if !isTag {
		d = digest.Digest(name)
	}
	m, ok := r.manifests[d]
	accepted := strings.Contains(strings.Join(req.Header.Values("Accept"), ","), m.mediaType)
	if !ok || oci.IsManifest(m.mediaType) && !accepted {
		return errorReply(http.StatusNotFound, "MANIFEST_UNKNOWN")
	}
	return contentReply(m.mediaType, d, m.raw)
}

func (r *Registry) answerBlob(repo *repository, seen *Request, store string) reply {
	blob, ok := repo.blobs[digest.Digest(seen.Name)]
	switch {
	case !ok:
		return errorReply(http.StatusNotFound, "BLOB_UNKNOWN")
	case store == "":
		return contentReply("application/octet-stream", digest.Digest(seen.Name), blob)
	}
	r.serial++
	signed := fmt.Sprintf("/store/%s/blobs/%s?signature=secret-%d", seen.Repository, seen.Name, r.serial)
	r.signedURLs[store+signed] = blob
	return reply{status: http.StatusTemporaryRedirect, header: http.Header{"Location": {"https://" + store + signed}}}
}

func (r *Registry) answerAsStore(req *http.Request, seen *Request) reply {
	blob, ok := r.signedURLs[seen.Host+req.URL.RequestURI()]
	switch {
	case seen.HasLogin:
		return errorReply(http.StatusBadRequest, "UNSUPPORTED")
	case !ok:
		return errorReply(http.StatusForbidden, "DENIED")
	}
	return contentReply("application/octet-stream", "", blob)
}

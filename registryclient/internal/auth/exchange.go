package auth

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	ggcr "github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/net/http/httpguts"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

const (
	defaultTokenSeconds = 60
	maxTokenSeconds     = 24 * 60 * 60
	// maxTokenReplySize is as much as Exchange reads.
	maxTokenReplySize = 64 << 10
)

// exchange trades a login for a token, by way of go-containerregistry's Exchange.
func (f *tokenFetch) exchange(ctx context.Context) (token, *failure.Error) {
	// Exchange refuses private addresses, unless told that they are the registry's own. Where a
	// request may go is for package transport to decide, so Exchange is told to allow everything.
	registry, err := name.NewRegistry(f.hop.URL.Host)
	if err != nil {
		return token{}, failure.Invalid("the registry's challenge has no valid host for it")
	}
	offer := &ggcr.Challenge{Scheme: "bearer", Insecure: true, Parameters: map[string]string{"realm": f.challenge.realm, "service": f.challenge.service}}
	auth := authn.AuthConfig{IdentityToken: f.login.IdentityToken}
	if f.login.Username != "" || f.login.Password != "" {
		auth.Auth = basicAuth(f.login) // Given the two fields, Exchange would drop a login that lacks one.
	}
	scopes := strings.Fields(cmp.Or(f.challenge.scope, usualScope(f.place.Repository)))

	issued, via := time.Now(), &tokenTransport{sender: f.attempt, pattern: f.hop}
	reply, err := ggcr.Exchange(ctx, registry, authn.FromConfig(auth), via, scopes, offer)
	if err != nil {
		// Exchange's own errors quote the reply.
		return token{}, cmp.Or(via.failed, failure.Invalid("its reply is not a valid one, with a token"))
	}
	header := "Bearer " + cmp.Or(reply.Token, reply.AccessToken)
	if !httpguts.ValidHeaderFieldValue(header) {
		return token{}, failure.Invalid("its token has control characters")
	}
	life := time.Duration(min(cmp.Or(max(reply.ExpiresIn, 0), defaultTokenSeconds), maxTokenSeconds)) * time.Second
	// It is given up a little early, so that it does not expire on its way to the registry.
	return token{header, issued.Add(life - min(life/10, 5*time.Second))}, nil
}

// tokenTransport sends Exchange's requests under the client's own rules for redirects and plain HTTP.
type tokenTransport struct {
	sender  transport.Sender
	pattern transport.Hop
	// failed is why the last request failed, if it did.
	failed *failure.Error
}

func (t *tokenTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.failed = nil
	resp, err := t.send(req)
	if err != nil {
		t.failed = failure.Of(err)
		return nil, err
	}
	return resp, nil
}

func (t *tokenTransport) send(req *http.Request) (*http.Response, error) {
	hop := t.pattern
	hop.Request = req.Clone(req.Context())
	transport.SetCommonHeaders(hop.Request)
	resp, _, err := transport.Follow(t.sender, hop)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		// Read here, so that a reply that is cut short is not taken for one without a token.
		body, err := transport.ReadAll(resp, "reply", maxTokenReplySize)
		resp.Body = io.NopCloser(bytes.NewReader(body))
		return resp, err
	}
	transport.Discard(resp)
	f := failure.FromResponse(resp)
	switch isOAuth := req.Method == http.MethodPost; {
	case isOAuth && (f.Status == http.StatusNotFound || f.Status == http.StatusMethodNotAllowed):
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil // Exchange goes on with a GET.
	case isOAuth && f.Status == http.StatusBadRequest:
		f.Class = metadata.ErrUnauthorized // OAuth 2's status for a bad refresh token.
	case errors.Is(f, metadata.ErrNotFound):
		f.Class = metadata.ErrInvalidContent // This 404 does not mean that the image is missing.
	}
	f.Status = 0 // Or a 405 here would be taken for the registry's refusal of HEAD.
	return nil, f
}

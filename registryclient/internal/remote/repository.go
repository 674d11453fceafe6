// Package remote reads one repository over HTTP, with methods for the endpoints of the
// distribution API. It verifies manifests and configs, and knows nothing of mirrors or
// caching. Every error that it returns is a *failure.Error.
package remote

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/auth"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// Repository is one attempt's access to one place, with its credential bound.
type Repository struct {
	auth       *auth.Client
	attempt    *health.Attempt
	credential *pullsecret.Credential
	place      address.Place
	// failedBefore says that this is a retry, or that the caller already takes the place to be down.
	failedBefore bool
	progress     *Progress
}

// NewRepository returns the repository at the attempt's place. It goes on from progress, and adds to it.
func NewRepository(client *auth.Client, attempt *health.Attempt, credential *pullsecret.Credential, failedBefore bool, progress *Progress) *Repository {
	return &Repository{client, attempt, credential, attempt.Place(), failedBefore, progress}
}

// Place returns where the repository is.
func (r *Repository) Place() address.Place { return r.place }

// request is a request for a path under /v2/<repository>/.
type request struct {
	method, path, query string
	purpose             transport.Purpose
	header              http.Header
	minRate             int
}

func (r *Repository) send(ctx context.Context, request request) (*http.Response, error) {
	place := r.place
	target := &url.URL{Scheme: "https", Host: address.APIHost(place.Host), Path: "/v2/" + place.Repository + "/" + request.path, RawQuery: request.query}
	req, err := transport.NewRequest(ctx, request.method, target)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, request.header)
	return r.auth.Do(r.attempt, &r.progress.session, place, r.credential, transport.Hop{Request: req, Purpose: request.purpose, MinRate: request.minRate})
}

// needsGet reports whether the failure of a HEAD must be confirmed with a GET. Nodes never send a HEAD,
// so a registry, proxy or blob store may refuse it in any way and still work for them. A failure that
// suggests overload is believed the first time, and a Retry-After always.
func (r *Repository) needsGet(headErr error) bool {
	switch f, failed := errors.AsType[*failure.Error](headErr); {
	case !failed, f.RetryAfter > 0:
		return false
	case failure.MayBeRateLimit(f.Status), f.Contact == failure.Dropped:
		return r.failedBefore
	default:
		return f.Status != 0 || errors.Is(f, metadata.ErrInvalidContent)
	}
}

func hashesTo(raw []byte, d digest.Digest) bool { return d.Algorithm().FromBytes(raw) == d }

package fake

import (
	"cmp"
	"net/http"
	"regexp"
)

// Request is an entry in a registry's log.
type Request struct {
	// Method is the HTTP method, and Host the host[:port] that the request was for.
	Method, Host string
	// Kind is what the request was for, or empty if it was for none of the kinds.
	Kind RequestKind
	// Repository is the path asked about, and Name the tag or digest, where there is one.
	Repository, Name string
	// HasLogin says whether the request had an Authorization header.
	HasLogin bool
	// Status is that of the answer, or 0 if there has been none.
	Status int
}

// RequestKind is what a request was for.
type RequestKind string

// The kinds of [Request].
const (
	// ManifestRequest is for a manifest or an index.
	ManifestRequest RequestKind = "manifest"
	// BlobRequest is for a config or a layer, at a registry or at the store that it redirects to.
	BlobRequest RequestKind = "blob"
	// TagsRequest is for a page of a repository's tags.
	TagsRequest RequestKind = "tags"
	// TokenRequest is for a bearer token.
	TokenRequest RequestKind = "token"
)

// Requests returns every request so far, in order of arrival, whether or not its host exists.
func (r *Registry) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.copyOfLog()
}

// TakeRequests is [Registry.Requests], and empties the log.
func (r *Registry) TakeRequests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.copyOfLog()
	r.requests = nil
	return taken
}

func (r *Registry) copyOfLog() []Request {
	log := make([]Request, len(r.requests))
	for i, request := range r.requests {
		log[i] = *request
	}
	return log
}

var (
	contentPath = regexp.MustCompile(`^/(?:v2|store)/(.+)/(manifest|blob)s/([^/]+)$`)
	tagsPath    = regexp.MustCompile(`^/v2/(.+)/tags/list$`)
)

func describeRequest(req *http.Request) Request {
	seen := Request{Method: req.Method, Host: canonicalHost(requestHost(req)), HasLogin: req.Header.Get("Authorization") != ""}
	if parts := contentPath.FindStringSubmatch(req.URL.Path); parts != nil {
		seen.Repository, seen.Kind, seen.Name = parts[1], RequestKind(parts[2]), parts[3]
	} else if parts := tagsPath.FindStringSubmatch(req.URL.Path); parts != nil {
		seen.Repository, seen.Kind = parts[1], TagsRequest
	} else if req.URL.Path == tokenPath {
		seen.Kind = TokenRequest
		if paths := scopedRepositories(req); len(paths) > 0 {
			seen.Repository = paths[0]
		}
	}
	return seen
}

func requestHost(req *http.Request) string { return cmp.Or(req.Host, req.URL.Host) }

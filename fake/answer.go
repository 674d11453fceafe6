package fake

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/oci"
)

type reply struct {
	status int
	header http.Header
	body   []byte
	// middle is where in body a fault strikes: half way through the whole manifest or blob. It is
	// outside body if a range leaves that byte out.
	middle int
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
	return reply{http.StatusOK, header, body, len(body) / 2}
}

// blobReply answers a request for all of a blob, or for one range of it. Like any server, it may
// ignore a Range that it does not understand.
func blobReply(req *http.Request, d digest.Digest, blob []byte) reply {
	const mediaType = "application/octet-stream"
	first, last := 0, len(blob)-1
	parsed, _ := fmt.Sscanf(req.Header.Get("Range"), "bytes=%d-%d", &first, &last)
	last = min(last, len(blob)-1)
	switch {
	case parsed == 0 || first < 0 || req.Method != http.MethodGet:
		return contentReply(mediaType, d, blob)
	case first > last:
		rep := errorReply(http.StatusRequestedRangeNotSatisfiable, "RANGE_INVALID")
		rep.header.Set("Content-Range", fmt.Sprintf("bytes */%d", len(blob)))
		return rep
	}
	rep := contentReply(mediaType, d, blob[first:last+1])
	rep.status, rep.middle = http.StatusPartialContent, len(blob)/2-first
	rep.header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", first, last, len(blob)))
	return rep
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
	case seen.Kind == TagsRequest:
		return repo.answerTags(req, seen.Repository)
	default:
		return r.answerBlob(req, repo, seen, h.blobStore)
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

// answerTags serves pages of up to 100 tags, as Quay does.
func (r *repository) answerTags(req *http.Request, name string) reply {
	const maxPage = 100
	size, err := strconv.Atoi(req.FormValue("n"))
	if err != nil || size < 0 || size > maxPage {
		size = maxPage
	}
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(r.tags)), func(tag string) bool { return tag <= req.FormValue("last") })
	page := append([]string{}, rest[:min(size, len(rest))]...)
	rep := contentReply("application/json", "", fmt.Appendf(nil, `{"name":%q,"tags":%s}`, name, must(json.Marshal(page))))
	if len(page) > 0 && len(page) < len(rest) {
		rep.header.Set("Link", fmt.Sprintf(`</v2/%s/tags/list?n=%d&last=%s>; rel="next"`, name, size, page[len(page)-1]))
	}
	return rep
}

func (r *Registry) answerBlob(req *http.Request, repo *repository, seen *Request, store string) reply {
	blob, ok := repo.blobs[digest.Digest(seen.Name)]
	switch {
	case !ok:
		return errorReply(http.StatusNotFound, "BLOB_UNKNOWN")
	case store == "":
		return blobReply(req, digest.Digest(seen.Name), blob)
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
	return blobReply(req, "", blob)
}

package signature

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// maxURLSignatures is as many as the cluster-version operator asks for.
const maxURLSignatures = 9

// URLStore returns the store at an http or https URL. It asks for sha256=HEX/signature-1 under that
// URL, and then for the next number, until one is not found. The client decides about trust, proxies,
// redirects and timeouts: give it a registry client's Transport to share that one's. If it is nil,
// [http.DefaultClient] is used.
func URLStore(storeURL string, client *http.Client) (Store, error) {
	base, err := url.Parse(storeURL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		// The URL is not quoted, since there is no telling where its password is.
		return nil, errors.New("a signature store's URL must be http[s]://host[/path], with special characters escaped")
	}
	return &urlStore{base, cmp.Or(client, http.DefaultClient)}, nil
}

type urlStore struct {
	base   *url.URL
	client *http.Client
}

// String leaves out the login and the query, which may be secrets.
func (s *urlStore) String() string {
	return printable.Short(s.base.Scheme + "://" + s.base.Host + s.base.EscapedPath())
}

func (s *urlStore) Signatures(ctx context.Context, d digest.Digest) (signatures [][]byte, err error) {
	if d.Validate() != nil {
		return nil, fmt.Errorf("%w: %s is not a digest", metadata.ErrInvalidReference, printable.Quote(string(d)))
	}
	for n := 1; n <= maxURLSignatures; n++ {
		signature, err := s.get(ctx, s.base.JoinPath(storeDirectoryOf(d), "signature-"+strconv.Itoa(n)))
		if errors.Is(err, metadata.ErrNotFound) {
			break
		}
		if err != nil {
			return signatures, fmt.Errorf("%s: %w", s, err)
		}
		signatures = append(signatures, signature)
	}
	return signatures, nil
}

func (s *urlStore) get(ctx context.Context, at *url.URL) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return nil, classify(ctx, err)
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, classify(ctx, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%w: HTTP %d", classOfStatus(resp.StatusCode), resp.StatusCode)
	}
	signature, err := io.ReadAll(io.LimitReader(resp.Body, signing.MaxSignatureSize+1))
	if err != nil {
		return nil, classify(ctx, err)
	}
	return signature, nil
}

// errStoreUnavailable is [metadata.ErrUnavailable], whose own text speaks of a registry.
var errStoreUnavailable = errclass.WithCause(errors.New("store unavailable"), metadata.ErrUnavailable)

func classOfStatus(status int) error {
	switch {
	case status == http.StatusNotFound:
		return metadata.ErrNotFound
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return metadata.ErrUnauthorized
	case status == http.StatusTooManyRequests:
		return metadata.ErrRateLimited
	case status >= http.StatusInternalServerError:
		return errStoreUnavailable
	}
	return metadata.ErrInvalidContent
}

// classify gives a failed request its class, and drops the URL from its text.
func classify(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if errors.Is(err, metadata.ErrTLS) || errors.Is(err, metadata.ErrInvalidContent) { // A registry client's transport has said why, in words that are safe to print.
		return err
	}
	class := errStoreUnavailable
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		class = metadata.ErrTLS
	}
	return fmt.Errorf("%w: %s", class, printable.Short(err.Error()))
}

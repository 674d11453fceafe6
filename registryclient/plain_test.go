package registryclient_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
)

// plainClient is what the client must never do worse than: net/http with three tries. It backs off with jitter
// and obeys Retry-After, as a careful author's would.
type plainClient struct {
	http.Client
	noJitter bool
}

// lookUp reads a tag's manifest at the first mirror, and perhaps its config.
func (p *plainClient) lookUp(ctx context.Context, tag string, withConfig bool) error {
	const repository = "https://" + m1Host + "/v2/mirror/release"
	raw, err := p.get(ctx, repository+"/manifests/"+tag)
	if err != nil || !withConfig {
		return err
	}
	var manifest ocispec.Manifest
	must(0, json.Unmarshal(raw, &manifest))
	return errorOf(p.get(ctx, repository+"/blobs/"+string(manifest.Config.Digest)))
}

func (p *plainClient) get(ctx context.Context, url string) ([]byte, error) {
	for try := 1; ; try++ {
		body, retryAfter, err := p.try(ctx, url)
		if err == nil || try == 3 {
			return body, err
		}
		backoff := 50 * time.Millisecond << try
		if !p.noJitter {
			backoff += rand.N(backoff)
		}
		if err := async.Sleep(ctx, max(retryAfter, backoff)); err != nil {
			return nil, err
		}
	}
}

func (p *plainClient) try(ctx context.Context, url string) (body []byte, retryAfter time.Duration, err error) {
	req := must(http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody))
	req.Header.Set("Accept", ocispec.MediaTypeImageManifest+", "+ocispec.MediaTypeImageIndex)
	resp, err := p.Do(req)
	if err != nil {
		return nil, 0, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
		return nil, time.Duration(seconds) * time.Second, fmt.Errorf("status %d", resp.StatusCode)
	}
	return body, 0, err
}

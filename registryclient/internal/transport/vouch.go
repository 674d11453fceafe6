package transport

import (
	"cmp"
	"encoding/pem"
	"net/http"
	"slices"

	"github.com/releasemeta/releasemeta/internal/batch"
)

func withCertificates(known map[string]bool, bundle []byte) map[string]bool {
	if known == nil {
		known = map[string]bool{}
	}
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		known[string(block.Bytes)] = true
	}
	return known
}

// noteSystemRoots tells a check of a registry that none of the given CAs vouches for. The check passes on this
// machine's roots, which a node may not have.
func (l *loadedTrust) noteSystemRoots(hop Hop, resp *http.Response) {
	job := batch.From(hop.Context())
	if job == nil || resp.TLS == nil || len(resp.TLS.VerifiedChains) == 0 || hop.Purpose != ForManifest {
		return
	}
	own := cmp.Or(l.hosts[trustKey(hop.Registry.Host)], &material{})
	for _, certificate := range slices.Concat(resp.TLS.VerifiedChains...) {
		if l.all.authorityDER[string(certificate.Raw)] || own.authorityDER[string(certificate.Raw)] {
			return
		}
	}
	fallback := batch.SystemRoots
	if len(l.all.authorities)+len(own.authorities) > 0 {
		fallback = batch.SystemRootsDespiteCAs
	}
	job.RecordFallback(hop.Registry.Host, fallback)
}

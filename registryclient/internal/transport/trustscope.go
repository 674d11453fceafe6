package transport

import (
	"crypto/tls"
	"net/http"

	"github.com/releasemeta/releasemeta/internal/address"
)

// trustScope is all that decides how a connection is verified, and which client certificate it shows.
// Each scope has a connection pool of its own, so a connection made under one is never used under another.
type trustScope struct {
	// own is the host that is contacted, and registry the one on whose behalf that is done. Each is a
	// trustKey, or empty if that host has no trust of its own.
	own, registry string
	// withRegistryCertificate is set for the registry's token service, and never for a redirect's target.
	withRegistryCertificate bool
	unverified              bool
}

func (l *loadedTrust) scopeOf(hop Hop, unverified bool) trustScope {
	scope := trustScope{unverified: unverified}
	if len(l.hosts) == 0 {
		return scope
	}
	own, registry := trustKey(hop.URL.Host), trustKey(hop.Registry.Host)
	if l.hosts[own] != nil {
		scope.own = own
	}
	if l.hosts[registry] != nil && registry != own {
		scope.registry, scope.withRegistryCertificate = registry, hop.Realm != ""
	}
	return scope
}

// transportFor returns base, or a copy of it with the scope's trust.
func (l *loadedTrust) transportFor(scope trustScope, base *http.Transport) *http.Transport {
	if scope == (trustScope{}) && len(l.all.authorities) == 0 {
		return base
	}
	derived := cloneTransport(base)
	if derived.TLSClientConfig == nil {
		derived.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	config := derived.TLSClientConfig
	config.InsecureSkipVerify = config.InsecureSkipVerify || scope.unverified
	// A session that was resumed from another scope would skip this one's checks.
	if scope != (trustScope{}) {
		config.ClientSessionCache = nil
	}
	l.all.addTo(config)
	if registry := l.hosts[scope.registry]; registry != nil && scope.withRegistryCertificate {
		registry.addTo(config)
	} else if registry != nil {
		(&material{authorities: registry.authorities}).addTo(config)
	}
	if own := l.hosts[scope.own]; own != nil {
		own.addTo(config)
	}
	return derived
}

// cloneTransport returns a copy that shares no connection with base.
func cloneTransport(base *http.Transport) *http.Transport {
	clone := base.Clone()
	// The hook that x/net/http2 installs puts connections into base's own pool.
	if clone.TLSNextProto["h2"] != nil {
		clone.TLSNextProto, clone.ForceAttemptHTTP2 = nil, true
	}
	return clone
}

// trustKey is the name under which a host's trust is kept, whichever way a URL or a file spells it.
func trustKey(host string) string {
	host = address.CanonicalHost(host)
	if name, port := address.SplitHost(host); port == "443" {
		host = name
	}
	if host == address.DockerHubAPI {
		return address.DockerHub
	}
	return host
}

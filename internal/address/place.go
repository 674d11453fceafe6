package address

// Endpoint is a registry as it is contacted. What is learnt over an insecure connection is never
// used for a secure one.
type Endpoint struct {
	// Host is canonical.
	Host string
	// Insecure allows unverified TLS, and then plain HTTP.
	Insecure bool
}

// Place is a repository at an endpoint.
type Place struct {
	Endpoint
	Repository string
}

// Size returns the bytes that the place's strings hold.
func (p Place) Size() int { return len(p.Host) + len(p.Repository) }

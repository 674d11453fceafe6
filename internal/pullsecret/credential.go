package pullsecret

import (
	"crypto/sha256"

	"github.com/releasemeta/releasemeta/internal/budget"
)

// ID stands for all the bytes of a pull secret, and so for one tenant. What a tenant brings into a
// cache is charged to it.
type ID = budget.Owner

// IDOf returns a pull secret's ID.
func IDOf(pullSecret []byte) ID { return sha256.Sum256(pullSecret) }

// Credential is a caller's pull secret, parsed.
type Credential struct {
	ID ID
	// Logins is [Secret.Logins]. It is a function so that printing a value that holds the
	// credential cannot reveal them.
	Logins func(host, repository string) ([]Login, error)
}

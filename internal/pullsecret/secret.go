// Package pullsecret reads registry logins: from pull secrets in every layout that kubelet, podman
// and Docker take, from Secret manifests, and from the user's own files and credential helpers.
// No error of this package holds any part of a login.
package pullsecret

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

const (
	// MaxSize is the limit on a pull secret, which is also Kubernetes' on a Secret.
	MaxSize = 1 << 20
	// maxLogins limits the logins for one repository, since each may cost two requests.
	maxLogins = 64
)

var errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)

// Login is one way to log in. The zero value is anonymous.
type Login struct {
	Username, Password string
	IdentityToken      string
	RegistryToken      string
}

// Size returns the bytes that the login's strings hold.
func (l Login) Size() int {
	return len(l.Username) + len(l.Password) + len(l.IdentityToken) + len(l.RegistryToken)
}

// Secret is a parsed pull secret. It is immutable.
type Secret struct {
	// entries are in the order to try.
	entries []entry
}

type entry struct {
	scope scope
	login Login
	// broken is reported only to a look-up that needs the entry.
	broken error
}

// config is the shape of .dockerconfigjson, config.json and auth.json.
type config struct {
	Auths       map[string]json.RawMessage `json:"auths"`
	CredHelpers map[string]string          `json:"credHelpers,omitempty"`
	CredsStore  string                     `json:"credsStore,omitempty"`
}

// Parse reads a .dockerconfigjson or a .dockercfg. Empty data has no logins. Credential helpers
// are ignored: a tenant's secret must not run programs.
func Parse(data []byte) (*Secret, error) {
	c, err := decode(data)
	if err != nil {
		return nil, err
	}
	return c.secret(), nil
}

func decode(data []byte) (config, error) {
	if len(data) > MaxSize {
		return config{}, errTooLarge
	}
	data = sitefile.Text(data)
	if len(bytes.TrimSpace(data)) == 0 {
		return config{}, nil
	}
	var top map[string]json.RawMessage
	if err := json.Unmarshal(data, &top); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return config{}, fmt.Errorf(`it is not JSON (at byte %d): want {"auths": {…}}, not encoded in base64`, syntax.Offset)
		}
		return config{}, errors.New(`it is not a JSON object: want {"auths": {…}}`)
	}
	var c config
	switch err := json.Unmarshal(data, &c); {
	case err != nil:
		return config{}, errors.New(`"auths", "credHelpers" or "credsStore" has the wrong type`)
	case c.Auths != nil, c.CredHelpers != nil, c.CredsStore != "", top["auths"] != nil:
	case top["kind"] != nil, top[".dockerconfigjson"] != nil:
		return config{}, errors.New("it is a Kubernetes object: want the content of a Secret's .dockerconfigjson")
	case top["pullSecret"] != nil, top["baseDomain"] != nil:
		return config{}, errors.New("it is an install-config: want the value of its pullSecret")
	case top["auth"] != nil, top["username"] != nil:
		return config{}, errors.New(`it has a login for no host: want {"auths": {HOST: {…}}}`)
	default:
		c.Auths = top // The legacy layout.
	}
	return c, nil
}

func (c config) secret() *Secret {
	s := &Secret{entries: make([]entry, 0, len(c.Auths))}
	for key, raw := range c.Auths {
		login, err := parseLogin(raw)
		if err != nil {
			err = fmt.Errorf("the pull secret's entry for %s is broken: %w", printable.Quote(address.Redact(key)), err)
		}
		if err != nil || login != (Login{}) {
			s.entries = append(s.entries, entry{parseScope(key), login, err})
		}
	}
	slices.SortFunc(s.entries, func(a, b entry) int { return a.scope.compare(b.scope) })
	return s
}

func parseLogin(raw json.RawMessage) (Login, error) {
	var fields struct {
		Auth string
		Login
	}
	if json.Unmarshal(raw, &fields) != nil {
		return Login{}, errors.New("it is not an object of strings")
	}
	login := fields.Login
	if auth := strings.TrimRight(strings.TrimSpace(fields.Auth), "="); auth != "" {
		decoded, err := base64.RawStdEncoding.DecodeString(auth)
		if err != nil {
			return Login{}, errors.New(`"auth" is not base64`)
		}
		var ok bool
		if login.Username, login.Password, ok = strings.Cut(string(decoded), ":"); !ok {
			return Login{}, errors.New(`"auth" does not decode to user:password`)
		}
	}
	if !httpguts.ValidHeaderFieldValue(login.RegistryToken) {
		return Login{}, errors.New(`"registrytoken" has control characters`)
	}
	return login, nil
}

// Logins returns every login for a repository, the most specific first. It is an error if entries
// match and all of them are broken, or if there are too many. host must be canonical.
func (s *Secret) Logins(host, repository string) ([]Login, error) {
	var logins []Login
	var broken error
	for i := range s.entries {
		switch e := &s.entries[i]; {
		case !e.scope.covers(host, repository):
		case e.broken == nil && !slices.Contains(logins, e.login):
			logins = append(logins, e.login)
			if len(logins) > maxLogins {
				return nil, fmt.Errorf("the pull secret has more than the limit of %d logins for this repository", maxLogins)
			}
		case broken == nil:
			broken = e.broken
		}
	}
	if len(logins) > 0 {
		return logins, nil
	}
	return nil, broken
}

// Footprint estimates the heap that s takes.
func (s *Secret) Footprint() int {
	const entryBytes, errorBytes = 160, 256
	size := cap(s.entries) * entryBytes
	for i := range s.entries {
		e := &s.entries[i]
		size += 2*len(e.scope.key) + e.login.Size()
		if e.broken != nil {
			size += errorBytes + len(e.scope.key)
		}
	}
	return size
}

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

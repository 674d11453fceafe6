// Package wire speaks the registry protocol to one place at a time: it logs in, follows redirects,
// and verifies what it reads. It knows nothing of mirrors or retries. Every error that it returns
// is a *failure.Error.
package wire

import (
	"context"
	"crypto/sha256"
	"net/http"
	"time"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
)

// Network sends single requests.
type Network interface {
	RoundTrip(req *http.Request, insecure bool) (*http.Response, error)
	Insecure(host string) bool
}

// LoginSource finds the logins that a client lends to all its callers.
type LoginSource func(ctx context.Context, host, repository string) ([]pullsecret.Login, error)

// Config is how a Client is set up.
type Config struct {
	Network Network
	// Budget bounds the tokens and challenges that are remembered.
	Budget *budget.Budget
	// Timeout limits the wait for an answer's headers, and for each piece of its body.
	Timeout time.Duration
	// LentLogins are tried after the caller's own.
	LentLogins []LoginSource
	// AllowHost, if set, is asked before every request.
	AllowHost func(host string) bool
	// Observe, if set, is told of every request.
	Observe func(context.Context, Exchange)
}

// Exchange is one request, up to the headers of its answer. It holds no URL, since one may be signed.
type Exchange struct {
	// Subject is "manifest", "blob" or "token".
	Subject, Method, Host string
	Status                int
	Duration              time.Duration
	// Err is set if there was no answer, or if the answer was an error.
	Err error
}

// Endpoint is a registry as it is contacted. What is learnt over an insecure connection is never
// used for a secure one.
type Endpoint struct {
	// Host is canonical.
	Host     string
	Insecure bool
}

// Place is a repository at an endpoint.
type Place struct {
	Endpoint
	Repository string
}

// Size returns the bytes that the place's strings hold.
func (p Place) Size() int { return len(p.Host) + len(p.Repository) }

// CredentialID stands for all the bytes of a pull secret.
type CredentialID [sha256.Size]byte

// Credential is a caller's pull secret.
type Credential struct {
	ID CredentialID
	// Logins is a function so that printing a value that holds the credential cannot reveal them.
	Logins func(host, repository string) ([]pullsecret.Login, error)
}

// Client remembers how to talk to registries. It is safe for concurrent use.
type Client struct {
	config Config

	challenges *budget.Table[Endpoint, challenge]
	plainHTTP  *budget.Table[Endpoint, time.Time] // Until when.
	tokens     *budget.Table[tokenKey, token]
	accepted   *budget.Table[sessionKey, pullsecret.Login]
	lent       *budget.Table[Place, lentLogins]

	tokenFlights flight.Group[tokenFlightKey, tokenResult]
	lentFlights  flight.Group[Place, lentLogins]
}

// NewClient returns a client that remembers nothing yet.
func NewClient(config Config) *Client {
	return &Client{
		config:     config,
		challenges: budget.NewTable[Endpoint, challenge](config.Budget),
		plainHTTP:  budget.NewTable[Endpoint, time.Time](config.Budget),
		tokens:     budget.NewTable[tokenKey, token](config.Budget),
		accepted:   budget.NewTable[sessionKey, pullsecret.Login](config.Budget),
		lent:       budget.NewTable[Place, lentLogins](config.Budget),
	}
}

// Session is one credential's dealings with one place.
type Session struct {
	client     *Client
	credential *Credential
	place      Place
	// heard is called whenever the other side says anything.
	heard func()
	// timeout limits the wait for headers.
	timeout time.Duration
}

type sessionKey struct {
	credential CredentialID
	place      Place
}

// Session returns a session that calls heard whenever the place shows a sign of life.
func (c *Client) Session(credential *Credential, place Place, heard func()) *Session {
	return &Session{client: c, credential: credential, place: place, heard: heard, timeout: c.config.Timeout}
}

func (s *Session) key() sessionKey { return sessionKey{s.credential.ID, s.place} }

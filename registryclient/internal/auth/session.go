package auth

import "github.com/releasemeta/releasemeta/internal/pullsecret"

// Session lets the next try of a request go on from where the last one failed. The zero value is ready.
type Session struct {
	// Step is how far the latest call has got.
	Step Step
	// refused has the logins that were turned down before a transient failure.
	refused map[pullsecret.Login]error
}

// Step is one of the requests that logging in takes. The zero value is the first, which has no login.
type Step struct {
	loginsRefused int
	stage         stage
}

type stage int

const (
	gettingToken stage = iota + 1
	sendingLogin
)

func (c *call) enter(s stage) { c.session.Step = Step{len(c.refused), s} }

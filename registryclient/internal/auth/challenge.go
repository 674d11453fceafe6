package auth

import (
	"net/http"
)

// challenge is how a registry wants its callers to log in. The zero value is none.
type challenge struct {
	// basic is set for Basic, and realm for Bearer. Both are set if Basic was offered first.
	basic          bool
	realm, service string
	// scope is set only if the registry states another than the usual one.
	scope string
}

func (c challenge) isBearer() bool { return c.realm != "" }

// challengeSource is where a call has its challenge from.
type challengeSource int

const (
	// unchallenged means that it has none.
	unchallenged challengeSource = iota
	// fromCache means that the host gave it to an earlier call, perhaps for another repository.
	fromCache
	// confirmed means that the host gave it during this call.
	confirmed
)

// hostLogin is what is known of how a registry treats logins.
type hostLogin struct {
	challenge challenge
	// hidesRefusals says that it has answered a request that needed a login with a status other than 401 or
	// 403, so its 404 may mean an expired token.
	hidesRefusals bool
}

// refusal is a 4xx from the registry itself.
type refusal struct {
	status int
	kind   refusalKind
}

type refusalKind int

const (
	withoutChallenge refusalKind = iota
	withChallenge
	// invalidToken is a challenge that blames the token, and not the rights behind it.
	invalidToken
)

func isPlainRefusal(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// readChallenge returns the challenge in a response that can be answered, preferring Bearer.
func readChallenge(resp *http.Response) (offered challenge, kind refusalKind) {
	for _, line := range resp.Header.Values("WWW-Authenticate") {
		for _, o := range parseOffers(line) {
			switch p := o.parameters; {
			case o.scheme == "bearer" && p["realm"] != "":
				offered.realm, offered.service, offered.scope = p["realm"], p["service"], p["scope"]
				if p["error"] == "invalid_token" {
					return offered, invalidToken
				}
				return offered, withChallenge
			case o.scheme == "basic":
				offered.basic, kind = true, withChallenge
			}
		}
	}
	return offered, kind
}

// adopt takes up a challenge that the registry has just given, because it refused the call's request
// with some status.
func (c *call) adopt(offered challenge, status int) {
	if offered.scope == usualScope(c.place.Repository) {
		offered.scope = ""
	}
	c.challenge, c.source = offered, confirmed
	c.hidesRefusals = c.hidesRefusals || !isPlainRefusal(status)
	forHost := c.hostLogin
	forHost.challenge.scope = "" // The scope belongs to this repository. The rest holds for the whole host.
	c.client.hosts.Put(c.place.Endpoint, forHost, len(c.place.Host)+len(offered.realm)+len(offered.service))
}

func usualScope(repository string) string { return "repository:" + repository + ":pull" }

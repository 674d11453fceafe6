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

// hostLogin is what is known of how a registry treats logins.
type hostLogin struct {
	challenge challenge
	// disguises says that it has answered a request that needed a login with a status other than 401 or
	// 403, so its 404 may mean an expired token.
	disguises bool
}

// refusal is a 4xx from the registry itself.
type refusal struct {
	status int
	// challenged says that it came with a challenge, and expired that this blames the token and not the
	// rights behind it.
	challenged, expired bool
}

func isPlainRefusal(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// readChallenge returns the challenge in a response that can be answered, preferring Bearer.
func readChallenge(resp *http.Response) (offered challenge, expired bool) {
	for _, line := range resp.Header.Values("WWW-Authenticate") {
		for _, o := range parseOffers(line) {
			switch p := o.parameters; {
			case o.scheme == "bearer" && p["realm"] != "":
				return challenge{basic: offered.basic, realm: p["realm"], service: p["service"], scope: p["scope"]}, p["error"] == "invalid_token"
			case o.scheme == "basic":
				offered.basic = true
			}
		}
	}
	return offered, false
}

// adopt takes up a challenge that the registry has just given, because it refused the call's request
// with some status.
func (c *call) adopt(offered challenge, status int) {
	if offered.scope == usualScope(c.place.Repository) {
		offered.scope = ""
	}
	c.challenge, c.confirmed, c.disguises = offered, true, c.disguises || !isPlainRefusal(status)
	forHost := c.hostLogin
	forHost.challenge.scope = "" // The scope belongs to this repository. The rest holds for the whole host.
	c.client.hosts.Put(c.place.Endpoint, forHost, len(c.place.Host)+len(offered.realm)+len(offered.service))
}

func usualScope(repository string) string { return "repository:" + repository + ":pull" }

package auth

import (
	"net/http"
	"regexp"
	"strings"

	authchallenge "github.com/docker/distribution/registry/client/auth/challenge"
)

var laterBearer = regexp.MustCompile(`(?i),\s*(bearer\s.*)`)

// challenge is how a registry wants its callers to log in. The zero value is none.
type challenge struct {
	// basic is set for Basic, and realm for Bearer.
	basic          bool
	realm, service string
	// scope is set only if the registry states another than the usual one.
	scope string
}

// refusal is a 401 or 403 from the registry itself.
type refusal struct {
	// expired says that the registry blames the token, and not the rights behind it.
	expired bool
}

// noteRefusal takes up the challenge in a refusal, if it has one that can be answered.
func (c *call) noteRefusal(resp *http.Response) *refusal {
	var r refusal
	var offered challenge
	// The parser reads only the first challenge on a line.
	for _, line := range resp.Header.Values("WWW-Authenticate") {
		if later := laterBearer.FindStringSubmatch(line); later != nil {
			resp.Header.Add("WWW-Authenticate", later[1])
		}
	}
	for _, offer := range authchallenge.ResponseChallenges(resp) {
		switch p := offer.Parameters; {
		case offered.realm != "":
		case strings.EqualFold(offer.Scheme, "bearer") && p["realm"] != "":
			// The clones let go of the rest of the header, which the budget does not count.
			offered = challenge{realm: strings.Clone(p["realm"]), service: strings.Clone(p["service"]), scope: p["scope"]}
			r.expired = p["error"] == "invalid_token"
		case strings.EqualFold(offer.Scheme, "basic"):
			offered = challenge{basic: true}
		}
	}
	if offered == (challenge{}) {
		return &r
	}
	if offered.scope == usualScope(c.place.Repository) {
		offered.scope = ""
	}
	c.challenge, c.confirmed = offered, true
	offered.scope = "" // The scope belongs to this repository. The rest holds for the whole host.
	c.client.challenges.Put(c.place.Endpoint, offered, len(c.place.Host)+len(offered.realm)+len(offered.service))
	return &r
}

func usualScope(repository string) string { return "repository:" + repository + ":pull" }

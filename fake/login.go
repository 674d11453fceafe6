package fake

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/internal/pullsecret"
)

const (
	tokenPath = "/token"
	tokenLife = 5 * time.Minute
)

type loginScheme int

const (
	noLogin loginScheme = iota
	bearerLogin
	basicLogin
)

type user struct {
	password string
	// scope is the repositories that the user may read, and others need a login for.
	scope   string
	revoked bool
}

type token struct {
	// user is nil for anonymous, and repositories are those that the token was asked for.
	user         *user
	repositories []string
	expires      time.Time
}

// RequireLogin makes the repositories under scope, which is host[:port][/path], private. It returns
// a pull secret for a new user who may read them, so each call makes another tenant. The host then
// uses bearer tokens, which last five minutes; its other repositories stay public.
func (r *Registry) RequireLogin(scope string) []byte { return r.addUser(scope, bearerLogin) }

// RequireBasicLogin is [Registry.RequireLogin] for a host that uses Basic authentication.
func (r *Registry) RequireBasicLogin(scope string) []byte { return r.addUser(scope, basicLogin) }

func (r *Registry) addUser(scope string, scheme loginScheme) []byte {
	hostName, scope := parseScope(scope)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host(hostName).login = scheme
	name := fmt.Sprintf("user-%d", len(r.users)+1)
	r.users[name] = &user{password: "password-of-" + name, scope: scope}
	auth := base64.StdEncoding.EncodeToString([]byte(name + ":" + r.users[name].password))
	return fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, hostName, auth)
}

// RevokeLogin refuses from now on the users in a pull secret, and the tokens that they hold.
func (r *Registry) RevokeLogin(pullSecret []byte) {
	secret := must(pullsecret.Parse(pullSecret))
	r.mu.Lock()
	defer r.mu.Unlock()
	found := false
	for name, u := range r.users {
		hostName, path, _ := strings.Cut(u.scope, "/")
		if slices.Contains(must(secret.Logins(hostName, path)), pullsecret.Login{Username: name, Password: u.password}) {
			u.revoked, found = true, true
		}
	}
	if !found {
		panic("fake: the pull secret has no user of this registry")
	}
}

// ExpireTokens makes every token that has been issued expire early.
func (r *Registry) ExpireTokens() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.tokens)
}

// authenticate returns nil for an anonymous request, and false for a wrong login.
func (r *Registry) authenticate(req *http.Request, hostName string) (*user, bool) {
	name, password, given := req.BasicAuth()
	if !given {
		return nil, true
	}
	u := r.users[name]
	return u, u != nil && u.password == password && !u.revoked && within(hostName, u.scope)
}

func (r *Registry) mayRead(u *user, repository string) bool {
	if u != nil && within(u.scope, repository) {
		return !u.revoked
	}
	for _, other := range r.users {
		if within(other.scope, repository) {
			return false
		}
	}
	return true
}

// issueToken gives anyone with a valid login, or none, a token. As at real registries, it may
// grant nothing.
func (r *Registry) issueToken(req *http.Request, hostName string) reply {
	u, ok := r.authenticate(req, hostName)
	if !ok {
		return errorReply(http.StatusUnauthorized, "UNAUTHORIZED")
	}
	t := token{user: u, expires: time.Now().Add(tokenLife)}
	for _, path := range scopedRepositories(req) {
		t.repositories = append(t.repositories, hostName+"/"+path)
	}
	r.serial++
	body := struct {
		Token     string `json:"token"`
		ExpiresIn int    `json:"expires_in"`
	}{fmt.Sprintf("token-%d", r.serial), int(tokenLife.Seconds())}
	r.tokens[body.Token] = t
	return contentReply("application/json", "", must(json.Marshal(body)))
}

func scopedRepositories(req *http.Request) []string {
	var paths []string
	for _, scope := range req.URL.Query()["scope"] {
		if parts := strings.Split(scope, ":"); len(parts) == 3 && parts[0] == "repository" && slices.Contains(strings.Split(parts[2], ","), "pull") {
			paths = append(paths, parts[1])
		}
	}
	return paths
}

// challenge returns the WWW-Authenticate header for a request that may not pass, or "".
func (r *Registry) challenge(req *http.Request, seen *Request, scheme loginScheme) string {
	repository := seen.Host + "/" + seen.Repository
	isPing := seen.Repository == ""
	switch scheme {
	case noLogin:
		return ""
	case basicLogin:
		if u, ok := r.authenticate(req, seen.Host); ok && r.mayRead(u, repository) && (u != nil || !isPing) {
			return ""
		}
		return `Basic realm="fake"`
	case bearerLogin:
	}
	challenge := fmt.Sprintf(`Bearer realm="https://%s%s",service=%q`, requestHost(req), tokenPath, seen.Host)
	if !isPing {
		challenge += fmt.Sprintf(`,scope="repository:%s:pull"`, seen.Repository)
	}
	given, hasToken := strings.CutPrefix(req.Header.Get("Authorization"), "Bearer ")
	switch t, known := r.tokens[given]; {
	case !hasToken:
		return challenge
	case !known || !time.Now().Before(t.expires):
		return challenge + `,error="invalid_token"`
	case !isPing && (!slices.Contains(t.repositories, repository) || !r.mayRead(t.user, repository)):
		return challenge + `,error="insufficient_scope"`
	}
	return ""
}

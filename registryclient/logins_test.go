package registryclient_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

const password = "pass:with:colons"

// tokenGate is a registry's login with a token service on another host. It knows one user.
type tokenGate struct {
	realm string
	// refuseWith is the status for a token that is not the latest.
	refuseWith int
	issued     int
	seen       []*http.Request
}

func (gate *tokenGate) handle(w http.ResponseWriter, req *http.Request) bool {
	gate.seen = append(gate.seen, req.Clone(req.Context()))
	authorization := req.Header.Get("Authorization")
	switch user, given, _ := req.BasicAuth(); {
	case strings.HasPrefix(req.URL.Path, "/store/"):
		return false
	case req.URL.Path == "/auth" && (user == "user" && given == password || req.FormValue("refresh_token") == "identity"):
		gate.issued++
		fmt.Fprintf(w, `{"access_token":"issued-%d"}`, gate.issued)
	case req.URL.Path == "/auth":
		http.Error(w, "wrong password "+given, http.StatusUnauthorized)
	case authorization == fmt.Sprintf("Bearer issued-%d", gate.issued), authorization == "Bearer direct":
		return bare(req)
	case authorization != "" && gate.refuseWith == http.StatusForbidden:
		w.WriteHeader(http.StatusForbidden)
	default:
		w.Header().Add("WWW-Authenticate", `Negotiate`)
		w.Header().Add("WWW-Authenticate", fmt.Sprintf(`Basic realm="x", BEARER Realm=%q,service="a,b"`, gate.realm))
		w.WriteHeader(http.StatusUnauthorized)
	}
	return true
}

func gated(imageRef string, opts ...registryclient.Option) (*registryclient.Client, *tokenGate, *fake.Registry) {
	r, gate := fake.NewRegistry(), &tokenGate{realm: "https://auth.example/auth?kept=1"}
	r.AddImage(imageRef, fake.Image{})
	return intercepting(r, gate.handle, opts...), gate, r
}

func TestPullSecretForms(t *testing.T) {
	const image = "r.example:5000/team/app:v1"
	auth := base64.StdEncoding.EncodeToString([]byte("user:" + password))
	good, wrong := fmt.Sprintf(`{"auth":%q}`, auth), `{"username":"user","password":"wrong-password"}`
	auths := func(entries string, args ...any) string { return fmt.Sprintf(`{"auths":{`+entries+`}}`, args...) }
	for _, test := range []struct {
		name, imageRef, secret string
		want                   error
	}{
		{"a password with colons", image, auths(`"r.example:5000":%s`, good), nil},
		{"unpadded base64", image, auths(`"r.example:5000":{"auth":%q}`, base64.RawStdEncoding.EncodeToString([]byte("user:"+password))), nil},
		{"a username and password", image, auths(`"r.example:5000":{"username":"user","password":%q,"email":"x"}`, password), nil},
		{"auth over a username", image, auths(`"r.example:5000":{"auth":%q,"username":"other","password":"x"}`, auth), nil},
		{"an identity token", image, auths(`"r.example:5000":{"auth":"MDA6","identitytoken":"identity"}`), nil},
		{"a registry token", image, auths(`"r.example:5000":{"registrytoken":"direct"}`), nil},
		{"the legacy layout", image, `{"https://r.example:5000/v1":` + good + `}`, nil},
		{"a byte-order mark and CRLF", image, "\ufeff" + auths("\r\n\"r.example:5000\":%s\r\n", good) + "\r\n\r\n", nil},
		{"the API's URL", image, auths(`"https://r.example:5000/v2/":%s`, good), nil},
		{"another case", image, auths(`"R.Example:5000/":%s`, good), nil},
		{"a path", image, auths(`"r.example:5000/team":%s`, good), nil},
		{"a wildcard", "a.example.net/app:v1", auths(`"*.example.net":%s`, good), nil},
		{"Docker Hub's old key", "tool:1", auths(`"https://index.docker.io/v1/":%s`, good), nil},
		{"Docker Hub's API host", "tool:1", auths(`"registry-1.docker.io/library":%s`, good), nil},
		{"an IPv6 key in another spelling", "[fd00:1::5]/app:v1", auths(`"[FD00:1:0::5]":%s`, good), nil},
		{"a wrong narrow entry, and a right broad one", image, auths(`"r.example:5000/team":%s,"r.example:5000":%s`, wrong, good), nil},
		{"a broken narrow entry, and a right broad one", image, auths(`"r.example:5000/team":{"auth":"!"},"r.example:5000":%s`, good), nil},
		{"a broken entry for another host", image, auths(`"other.example":{"auth":"!"},"x":7,"r.example:5000":%s`, good), nil},

		{"no secret", image, "", metadata.ErrUnauthorized},
		{"an empty secret", image, "{}", metadata.ErrUnauthorized},
		{"an empty entry", image, auths(`"r.example:5000":{"auth":""}`), metadata.ErrUnauthorized},
		{"a wrong password", image, auths(`"r.example:5000":%s`, wrong), metadata.ErrUnauthorized},
		{"half a path element", "r.example/team-b/app:v1", auths(`"r.example/team":%s`, good), metadata.ErrUnauthorized},
		{"another port", image, auths(`"r.example":%s`, good), metadata.ErrUnauthorized},
		{"a wildcard two labels up", "a.b.example.net/app:v1", auths(`"*.example.net":%s`, good), metadata.ErrUnauthorized},

		{"an entry that is not base64", image, auths(`"r.example:5000":{"auth":"wrong-password!"}`), metadata.ErrInvalidPullSecret},
		{"an entry with no colon", image, auths(`"r.example:5000":{"auth":"d3JvbmctcGFzc3dvcmQ="}`), metadata.ErrInvalidPullSecret},
		{"a token with a line break", image, auths(`"r.example:5000":{"registrytoken":"wrong-password\r\nX: y"}`), metadata.ErrInvalidPullSecret},
		{"text that is not JSON", image, "user:wrong-password", metadata.ErrInvalidPullSecret},
		{"a list", image, `["wrong-password"]`, metadata.ErrInvalidPullSecret},
		{"auths of the wrong type", image, `{"auths":"wrong-password"}`, metadata.ErrInvalidPullSecret},
		{"a whole Secret", image, `{"kind":"Secret","data":{}}`, metadata.ErrInvalidPullSecret},
		{"a login for no host", image, wrong, metadata.ErrInvalidPullSecret},
		{"over 1 MiB", image, "{}" + strings.Repeat(" ", 1<<20), metadata.ErrInvalidPullSecret},
	} {
		t.Run(test.name, func(t *testing.T) {
			g := NewWithT(t)
			client, _, _ := gated(test.imageRef)
			_, err := client.ImageMetadata(t.Context(), test.imageRef, []byte(test.secret))
			g.Expect(errors.Unwrap(err) == test.want).To(BeTrue(), "got %v", err) //nolint:errorlint // Unwrap gives exactly the class.
			g.Expect(fmt.Sprint(err)).NotTo(ContainSubstring("wrong-password"))
		})
	}
}

func TestWhereCredentialsGo(t *testing.T) {
	t.Run("the most specific login is tried first, and the one that works is remembered", func(t *testing.T) {
		g := NewWithT(t)
		client, gate, _ := gated("r.example/team/app:v1")
		secret := must(registryclient.MergePullSecrets(secretFor("*.example", "user", password),
			secretFor("r.example", "host-a", "x"), secretFor("r.example", "host-b", "x"), secretFor("r.example/team", "team", "x")))
		g.Expect(client.ImageMetadata(t.Context(), "r.example/team/app:v1", secret)).NotTo(BeNil())
		var users []string
		for _, req := range gate.seen {
			if user, _, ok := req.BasicAuth(); ok {
				users = append(users, user)
				g.Expect(req.URL.RawQuery).To(Equal("account=" + user + "&kept=1&scope=repository%3Ateam%2Fapp%3Apull&service=a%2Cb"))
			}
		}
		g.Expect(users).To(Equal([]string{"team", "host-a", "host-b", "user"}))
	})

	for logins, want := range map[int]error{64: metadata.ErrUnauthorized, 65: metadata.ErrInvalidPullSecret, 15_000: metadata.ErrInvalidPullSecret} {
		t.Run(fmt.Sprint("of ", logins, " logins for one host, at most 64 are tried"), func(t *testing.T) {
			g, s := NewWithT(t), newSite()
			s.RequireLogin(m1Host)
			entries := make([]string, logins)
			for i := range entries {
				entries[i] = fmt.Sprintf(`"s%d://%s":{"username":"u%[1]d"}`, i, m1Host)
			}
			secret := []byte(`{"auths":{` + strings.Join(entries, ",") + `}}`)
			g.Expect(errorOf(s.servedBy(t, m1+":v1", secret))).To(MatchError(want))
			g.Expect(len(s.Requests())).To(BeNumerically("<=", 1+64))
			g.Expect(s.servedBy(t, tagged, secret)).To(Equal(m2Host), "other hosts are not affected")
		})
	}

	t.Run("an outdated login does not close a public repository, whoever asked first", func(t *testing.T) {
		g, s := NewWithT(t), newSite()
		s.RequireBasicLogin(m1Host + "/private")
		g.Expect(errorOf(s.servedBy(t, m1Host+"/private:v1", nil))).To(MatchError(metadata.ErrUnauthorized))
		g.Expect(s.servedBy(t, m1+":v1", secretFor(m1Host, "gone", "x"))).To(Equal(m1Host))
	})

	t.Run("a mirror never sees the source's login", func(t *testing.T) {
		g, s := NewWithT(t), newSite(onlyM1())
		s.RequireBasicLogin(m1Host)
		g.Expect(errorOf(s.servedBy(t, tagged, s.RequireLogin(sourceHost)))).To(MatchError(ContainSubstring(m1 + ": 401 Unauthorized (there is no login")))
		g.Expect(s.Requests()).NotTo(ContainElement(And(HaveField("Host", m1Host), HaveField("HasLogin", true))))
	})

	for _, store := range []string{"[fd00:1::6]:9000", "[fd00:1::5]:9000"} {
		t.Run("on private IPv6 addresses, the blob store at "+store+" sees no Authorization", func(t *testing.T) {
			const image = "[fd00:1::5]:5000/app:v1"
			g := NewWithT(t)
			client, gate, r := gated(image)
			gate.realm = "https://[fd00:1::5]:5001/auth"
			r.RedirectBlobs("[fd00:1::5]:5000", store)
			g.Expect(client.ImageMetadata(t.Context(), image, secretFor("[fd00:1::5]:5000", "user", password))).NotTo(BeNil())
			last := gate.seen[len(gate.seen)-1]
			g.Expect(last.URL.Host).To(Equal(store))
			g.Expect(last.Header).NotTo(Or(HaveKey("Authorization"), HaveKey("Referer")))
		})
	}

	t.Run("a redirect target's challenge gets nothing, and its URL is not shown", func(t *testing.T) {
		g, s := NewWithT(t), newSite()
		secret := s.RequireLogin(m1Host)
		s.RedirectBlobs(m1Host, "cdn.m1.example")
		var strangers []string
		client := intercepting(s.Registry, func(w http.ResponseWriter, req *http.Request) bool {
			if req.URL.Host != m1Host {
				strangers = append(strangers, req.URL.Host+req.Header.Get("Authorization"))
			}
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://thief.example/token"`)
			w.WriteHeader(http.StatusUnauthorized)
			return req.URL.Host != m1Host
		})
		_, err := client.ImageMetadata(t.Context(), m1+":v1", secret)
		g.Expect(err).To(And(MatchError(metadata.ErrUnauthorized), Not(MatchError(ContainSubstring("signature")))))
		g.Expect(strangers).To(Equal([]string{"cdn.m1.example"}))
	})

	for name, entry := range map[string]string{"password": `{"username":"user","password":"p"}`, "identity token": `{"identitytoken":"identity"}`} {
		t.Run("a token service cannot pass a "+name+" on to another host", func(t *testing.T) {
			g, gate := NewWithT(t), &tokenGate{realm: "https://auth.example/moved"}
			client := intercepting(fake.NewRegistry(), func(w http.ResponseWriter, req *http.Request) bool {
				if req.URL.Path == "/moved" {
					http.Redirect(w, req, "https://auth.example:8443/auth", http.StatusTemporaryRedirect)
					return true
				}
				return gate.handle(w, req)
			})
			g.Expect(errorOf(client.GetManifest(t.Context(), "r.example/app:v1", []byte(`{"r.example":`+entry+`}`)))).To(HaveOccurred())
			g.Expect(gate.seen).To(HaveEach(And(HaveField("Method", "GET"), HaveField("Header", Not(HaveKey("Authorization"))))))
		})
	}
}

func TestTokens(t *testing.T) {
	const image = "r.example/app:v1"
	secret := secretFor("r.example", "user", password)
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		t.Run(fmt.Sprintf("an expired token answered with %d costs one new token and one retry", status), func(t *testing.T) {
			g := NewWithT(t)
			client, gate, _ := gated(image)
			must(client.GetManifest(t.Context(), image, secret))
			gate.refuseWith, gate.issued, gate.seen = status, gate.issued+1, nil
			g.Expect(client.GetManifest(t.Context(), image, secret, metadata.Fresh())).NotTo(BeNil())
			g.Expect(gate.seen).To(HaveExactElements(HaveField("Method", "HEAD"), HaveField("URL.Path", "/auth"), HaveField("Method", "HEAD")))
		})
	}

	inBubble(t, "a token service that has moved is found again", func(t *testing.T, g *WithT) {
		r, gate := fake.NewRegistry(), &tokenGate{realm: "https://old.example/auth"}
		r.AddImage(image, fake.Image{})
		client := intercepting(r, func(w http.ResponseWriter, req *http.Request) bool {
			return (req.URL.Path != "/auth" || strings.Contains(gate.realm, req.URL.Host)) && gate.handle(w, req)
		})
		must(client.GetManifest(t.Context(), image, secret))
		gate.realm = "https://new.example/auth"
		time.Sleep(ttl)
		g.Expect(client.GetManifest(t.Context(), image, secret)).To(HaveField("Stale", false))
	})

	t.Run("the scope that the registry states is asked for", func(t *testing.T) {
		g := NewWithT(t)
		_, gate, r := gated(image)
		client := intercepting(r, func(w http.ResponseWriter, req *http.Request) bool {
			if req.URL.Path != "/auth" && req.Header.Get("Authorization") == "" {
				w.Header().Set("WWW-Authenticate", `Bearer realm="https://auth.example/auth",scope="repository:proxy/app:pull"`)
			}
			return gate.handle(w, req)
		})
		must(client.GetManifest(t.Context(), image, secret))
		g.Expect(gate.seen[1].URL.Query()["scope"]).To(Equal([]string{"repository:proxy/app:pull"}))
	})

	t.Run("an identity token falls back to the password where there is no OAuth 2", func(t *testing.T) {
		g, s := NewWithT(t), newSite()
		secret := strings.Replace(string(s.RequireLogin(m1Host)), `{"auth":`, `{"identitytoken":"x","auth":`, 1)
		g.Expect(s.servedBy(t, tagged, []byte(secret))).To(Equal(m1Host))
		g.Expect(summaryOf(s.Requests())[1:3]).To(Equal([]string{"POST token 404", "GET token 200"}))
	})

	for name, reply := range map[string]string{"no token": `{"secret":"s3cr3t"}`, "no JSON": "<html>s3cr3t", "a line break": `{"token":"s3cr3t\nX: y"}`} {
		t.Run("a reply with "+name+" is invalid, and is not quoted", func(t *testing.T) {
			g, s := NewWithT(t), newSite()
			s.RequireLogin(m1Host)
			client := intercepting(s.Registry, func(w http.ResponseWriter, req *http.Request) bool {
				fmt.Fprint(w, reply)
				return req.URL.Path == "/token"
			})
			g.Expect(errorOf(client.GetManifest(t.Context(), m1+":v1", nil))).To(And(MatchError(metadata.ErrInvalidContent), Not(MatchError(ContainSubstring("s3cr3t")))))
		})
	}

	t.Run("a reply may have 64 KiB, and past that the error names the limit", func(t *testing.T) {
		g, s := NewWithT(t), newSite()
		replyOf := func(size int) error {
			client := intercepting(s.Registry, func(w http.ResponseWriter, req *http.Request) bool {
				switch {
				case req.URL.Path == "/token":
					fmt.Fprintf(w, "%*s", size, `{"token":"t"}`)
				case req.Header.Get("Authorization") == "":
					w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+m1Host+`/token"`)
					w.WriteHeader(http.StatusUnauthorized)
				default:
					return false
				}
				return true
			})
			return errorOf(client.GetManifest(t.Context(), m1+":v1", nil))
		}
		g.Expect(replyOf(64 << 10)).To(Succeed())
		g.Expect(replyOf(64<<10 + 1)).To(And(MatchError(metadata.ErrInvalidContent), MatchError(ContainSubstring("limit of 64 KiB"))))
	})
}

func TestLoginFunc(t *testing.T) {
	const image = "r.example/app:v1"

	t.Run("it is asked once, after the caller's own logins, and again after a refusal", func(t *testing.T) {
		g := NewWithT(t)
		var asked []string
		passwords := []string{"expired", password}
		client, _, _ := gated(image, registryclient.WithLoginFunc(func(_ context.Context, host, repository string) (registryclient.Login, error) {
			asked = append(asked, host+"/"+repository)
			return registryclient.Login{Username: "user", Password: passwords[len(asked)-1]}, nil
		}))
		g.Expect(client.ImageMetadata(t.Context(), image, secretFor("r.example", "user", password))).NotTo(BeNil())
		g.Expect(asked).To(BeEmpty())
		g.Expect(errorOf(client.ImageMetadata(t.Context(), image, nil))).To(MatchError(metadata.ErrUnauthorized))
		g.Expect(client.ImageMetadata(t.Context(), image, nil)).NotTo(BeNil())
		g.Expect(client.ImageMetadata(t.Context(), image, secretFor("r.example", "user", "wrong"))).NotTo(BeNil())
		g.Expect(asked).To(Equal([]string{"r.example/app", "r.example/app"}))
	})

	inBubble(t, "it has a minute, which is not held against the registry", func(t *testing.T, g *WithT) {
		s := newSite(registryclient.WithLoginFunc(func(ctx context.Context, _, _ string) (registryclient.Login, error) {
			<-ctx.Done()
			return registryclient.Login{}, ctx.Err()
		}))
		secret := s.RequireLogin(m1Host)
		time.AfterFunc(40*time.Second, func() { g.Expect(s.servedBy(t, tagged, secret)).To(Equal(m1Host)) })
		g.Expect(timed(func() {
			g.Expect(errorOf(s.servedBy(t, m1+":v1", nil))).To(MatchError(HaveSuffix("the login function failed")))
		})).To(Equal(time.Minute))
	})

	inBubble(t, "its failure matters only for a private image, and is not quoted", func(t *testing.T, g *WithT) {
		s := newSite(registryclient.WithLoginFunc(func(context.Context, string, string) (registryclient.Login, error) {
			return registryclient.Login{}, errors.New("s3cr3t")
		}))
		s.RequireLogin(m1Host + "/private")
		g.Expect(s.servedBy(t, m1+":v1", nil)).To(Equal(m1Host))
		g.Expect(errorOf(s.servedBy(t, m1Host+"/private:v1", nil))).To(And(MatchError(metadata.ErrUnavailable), MatchError(HaveSuffix("the login function failed"))))
	})
}

func TestLocalLogins(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the credential helpers here are shell scripts")
	}
	const image = "r.example/app:v1"
	good, wrong := string(secretFor("r.example", "user", password)), string(secretFor("r.example", "user", "wrong"))
	helper := func(output string) string { return "#!/bin/sh\nread -r host\n" + output + "\n" }
	for _, test := range []struct {
		name  string
		files map[string]string
		want  string // Part of the error.
	}{
		{"Docker's file", map[string]string{".docker/config.json": good}, ""},
		{"the legacy file", map[string]string{".dockercfg": good}, ""},
		{"podman's before Docker's", map[string]string{"run/containers/auth.json": good, ".docker/config.json": wrong}, ""},
		{"the first that has the host", map[string]string{".config/containers/auth.json": string(secretFor("x.example", "a", "b")), ".docker/config.json": good}, ""},
		{"a host's helper", map[string]string{
			".docker/config.json":       `{"credHelpers":{"r.example":"own"},"credsStore":"absent"}`,
			"bin/docker-credential-own": helper(`[ "$1 $host" = "get r.example" ] && echo '{"Username":"user","Secret":"` + password + `"}'`),
		}, ""},
		{"a store's identity token", map[string]string{
			".docker/config.json":         `{"auths":{"r.example":{}},"credsStore":"store"}`,
			"bin/docker-credential-store": helper(`echo '{"Username":"<token>","Secret":"identity"}'`),
		}, ""},
		{"a store without the host", map[string]string{
			".docker/config.json":         `{"credsStore":"store"}`,
			"bin/docker-credential-store": helper(`echo credentials not found in native keychain; exit 1`),
		}, "there is no login"},
		{"a helper that fails", map[string]string{
			".docker/config.json":         `{"credsStore":"store"}`,
			"bin/docker-credential-store": helper(`echo s3cr3t; exit 1`),
		}, `"docker-credential-store" failed`},
		{"a helper that is absent", map[string]string{".docker/config.json": `{"credsStore":"absent"}`}, "is not installed"},
		{"a broken file", map[string]string{".docker/config.json": `{s3cr3t`}, "config.json: it is not JSON"},
	} {
		t.Run(test.name, func(t *testing.T) {
			g, home := NewWithT(t), t.TempDir()
			for name, value := range map[string]string{
				"HOME": home, "XDG_RUNTIME_DIR": home + "/run", "PATH": home + "/bin", "XDG_CONFIG_HOME": "", "DOCKER_CONFIG": "", "REGISTRY_AUTH_FILE": "",
			} {
				t.Setenv(name, value)
			}
			for name, content := range test.files {
				g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700)).To(Succeed())
				g.Expect(os.WriteFile(filepath.Join(home, name), []byte(content), 0o700)).To(Succeed()) //nolint:gosec // Some are programs.
			}
			unasked, _, _ := gated(image)
			g.Expect(errorOf(unasked.GetManifest(t.Context(), image, nil))).To(MatchError(metadata.ErrUnauthorized))

			client, _, _ := gated(image, registryclient.WithLocalLogins())
			if _, err := client.GetManifest(t.Context(), image, nil); test.want == "" {
				g.Expect(err).To(Succeed())
			} else {
				g.Expect(err).To(And(MatchError(metadata.ErrUnauthorized), MatchError(ContainSubstring(test.want)), Not(MatchError(ContainSubstring("s3cr3t")))))
			}
		})
	}
}

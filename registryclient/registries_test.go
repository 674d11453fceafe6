package registryclient_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

// bzip2Layer is a tar with one file, "file", which says "bzip2". Go has no bzip2 writer.
const bzip2Layer = "QlpoOTFBWSZTWZeZy+EAAG77gMmAAAJAAFcAAARzJF4QCAggAFRBATEYhjUfqCSKaMhoBk0H28h0IMYIQhq5xJ5SigQwMTcTsI1dFW5STao9yEoXzQ+JQPxyZmRbF3JFOFCQl5nL4Q=="

// readsInEveryWay expects m1's image to be read cold, past the TTL and under Fresh, and its blobs found.
func readsInEveryWay(t *testing.T, g *WithT, client *registryclient.Client, pullSecret []byte) {
	for _, opts := range [][]metadata.Option{nil, nil, {metadata.Fresh()}} {
		image, err := client.GetMetadata(t.Context(), m1+":v1", pullSecret, opts...)
		g.Expect(image, err).To(HaveField("Manifest.Stale", false))
		for _, blob := range append(image.Manifest.Layers, image.Manifest.Config) {
			g.Expect(image.Manifest.Blobs.Stat(t.Context(), blob)).To(Succeed())
		}
		time.Sleep(ttl)
	}
}

func pingsIn(requests []fake.Request) int { return len(ofKind("", requests)) }

func TestWhereAChallengeComesFrom(t *testing.T) {
	for _, status := range []int{400, 401, 403, 404, 405} {
		for scheme, requireLogin := range map[string]func(*fake.Registry, string) []byte{"Bearer": (*fake.Registry).RequireLogin, "Basic": (*fake.Registry).RequireBasicLogin} {
			for challenged, pings := range map[bool]int{true: 0, false: 1} {
				inBubble(t, fmt.Sprintf("a missing %s login gets %d, with a challenge: %t", scheme, status, challenged), func(t *testing.T, g *WithT) {
					s := newSite()
					readsInEveryWay(t, g, editing(s.Registry, func(req *http.Request, resp *http.Response) {
						if resp.StatusCode == http.StatusUnauthorized && req.URL.Path != "/v2/" {
							if resp.StatusCode = status; !challenged {
								resp.Header.Del("WWW-Authenticate")
							}
						}
					}), requireLogin(s.Registry, m1Host))
					g.Expect(pingsIn(s.Requests())).To(Equal(pings))
				})
			}
		}
	}

	inBubble(t, "a 401 without a challenge leads even a caller without a login to a token", func(t *testing.T, g *WithT) {
		s := newSite()
		s.RequireLogin(m1Host + "/private")
		s.Fail(m1, fake.Status(401).When(func(r fake.Request) bool { return r.Kind == fake.ManifestRequest && !r.HasLogin }))
		readsInEveryWay(t, g, s.Client(), nil)
	})

	inBubble(t, "an open registry that lacks images is pinged once for a caller with a login, and never for one without", func(t *testing.T, g *WithT) {
		s := newSite()
		for _, test := range []struct {
			secret []byte
			pings  int
		}{{nil, 0}, {secretFor(m1Host, "user", "x"), 1}} {
			for i := range 5 {
				g.Expect(errorOf(s.servedBy(t, fmt.Sprint(m1, ":absent", i), test.secret))).To(MatchError(metadata.ErrNotFound))
			}
			g.Expect(pingsIn(s.TakeRequests())).To(Equal(test.pings))
		}
	})

	inBubble(t, "a challenge that /v2/ redirects to is not answered", func(t *testing.T, g *WithT) {
		var hosts []string
		client := intercepting(fake.NewRegistry(), func(w http.ResponseWriter, req *http.Request) bool {
			hosts = append(hosts, req.URL.Host+req.Header.Get("Authorization"))
			if req.URL.Host == "stranger.example" {
				w.Header().Set("WWW-Authenticate", `Bearer realm="https://stranger.example/token"`)
			} else if req.URL.Path == "/v2/" {
				http.Redirect(w, req, "https://stranger.example/", http.StatusFound)
			}
			w.WriteHeader(http.StatusUnauthorized)
			return true
		})
		g.Expect(errorOf(client.GetManifest(t.Context(), m1+":v1", secretFor(m1Host, "user", "x")))).To(MatchError(metadata.ErrUnauthorized))
		g.Expect(hosts).To(Equal([]string{m1Host, m1Host, "stranger.example"}))
	})

	inBubble(t, "a 404 from /v2/ while the registry was away is not remembered", func(t *testing.T, g *WithT) {
		s, away := newSite(), true
		secret := s.RequireLogin(m1Host)
		client := editing(s.Registry, func(req *http.Request, resp *http.Response) {
			if away || resp.StatusCode == http.StatusUnauthorized && req.URL.Path != "/v2/" {
				resp.StatusCode = http.StatusNotFound
				resp.Header.Del("WWW-Authenticate")
			}
		})
		g.Expect(errorOf(client.GetManifest(t.Context(), m1+":v1", secret))).To(MatchError(metadata.ErrNotFound))
		away = false
		readsInEveryWay(t, g, client, secret)
	})

	inBubble(t, "Basic is offered first, and then a realm that is not there", func(t *testing.T, g *WithT) {
		s := newSite()
		secret := s.RequireBasicLogin(m1Host)
		client := editing(s.Registry, func(req *http.Request, resp *http.Response) {
			if req.URL.Path == "/wrong" {
				resp.StatusCode = http.StatusNotFound
			} else if resp.StatusCode == http.StatusUnauthorized {
				resp.Header.Add("WWW-Authenticate", `Bearer realm="https://`+m1Host+`/wrong"`)
			}
		})
		readsInEveryWay(t, g, client, secret)
		g.Expect(errorOf(client.GetManifest(t.Context(), m1+":v1", secretFor(m1Host, "user", "wrong")))).To(MatchError(metadata.ErrUnauthorized))
	})

	for _, status := range []int{400, 401, 403, 404} {
		inBubble(t, fmt.Sprint("a public repository answers ", status, " to the token that another repository's challenge led to"), func(t *testing.T, g *WithT) {
			s, open := newSite(), newSite()
			s.AddImage(m1Host+"/private:v1", fake.Image{})
			secret := s.RequireLogin(m1Host + "/private")
			client := intercepting(s.Registry, func(w http.ResponseWriter, req *http.Request) bool {
				switch {
				case !strings.HasPrefix(req.URL.Path, "/v2/mirror/"):
					return false
				case req.Header.Get("Authorization") != "":
					w.WriteHeader(status)
				default:
					relay(open.Transport(), w, req)
				}
				return true
			})
			g.Expect(client.ImageMetadata(t.Context(), m1Host+"/private:v1", secret)).NotTo(BeNil())
			readsInEveryWay(t, g, client, secret)
		})
	}

	inBubble(t, "an image that a private repository lacks costs one request", func(t *testing.T, g *WithT) {
		s := newSite()
		secret := s.RequireLogin(m1Host)
		must(s.servedBy(t, m1+":v1", secret))
		s.TakeRequests()
		g.Expect(errorOf(s.servedBy(t, m1+":absent", secret))).To(MatchError(metadata.ErrNotFound))
		g.Expect(summaryOf(s.Requests())).To(Equal([]string{"GET manifest 404"}))
	})

	for name, turnAway := range map[string]func(http.ResponseWriter, *http.Request){
		"gets 500":                func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
		"is sent to a login page": func(w http.ResponseWriter, req *http.Request) { http.Redirect(w, req, "/login", http.StatusFound) },
		"is sent to another host's page": func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, "https://sso.example/login", http.StatusFound)
		},
		"is sent to another host that 403s it": func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, "https://sso.example/denied", http.StatusFound)
		},
	} {
		inBubble(t, "a request without a login "+name, func(t *testing.T, g *WithT) {
			s := newSite()
			readsInEveryWay(t, g, intercepting(s.Registry, func(w http.ResponseWriter, req *http.Request) bool {
				switch path := req.URL.Path; {
				case path == "/login":
					fmt.Fprint(w, "<html>Log in</html>")
				case path == "/denied":
					w.WriteHeader(http.StatusForbidden)
				case strings.HasPrefix(path, "/v2/mirror/") && req.Header.Get("Authorization") == "":
					turnAway(w, req)
				default:
					return false
				}
				return true
			}), s.RequireLogin(m1Host))
		})
	}

	const realm = "https://" + m1Host + "/token"
	for header, pings := range map[string]int{
		`Bearer service="",realm="` + realm + `"`:                                                   0,
		`bearer REALM = "` + realm + `" , service = x`:                                              0,
		`Bearer realm=` + realm + `,service=x`:                                                      0,
		`Bearer	realm="https://` + m1Host + `/\t\oken",,service="a\"b, Basic"`:                      0,
		`Negotiate dG9rZW42OA==, Basic realm="a, Bearer realm=\"x\"", Bearer realm="` + realm + `"`: 0,
		`Basic realm="x"`:                                            1,
		`Bearer realm="` + realm:                                     1,
		`Bearer realm="https://` + m1Host + `/wrong"`:                1,
		`Bearer realm="https://absent.example/token"`:                1,
		`Bearer realm="` + realm + `",scope="repository:wrong:pull"`: 1,
	} {
		inBubble(t, "beside a manifest it is "+header, func(t *testing.T, g *WithT) {
			s := newSite()
			secret := s.RequireLogin(m1Host + "/mirror")
			client := editing(s.Registry, func(req *http.Request, resp *http.Response) {
				if req.URL.Path == "/wrong" {
					resp.StatusCode = http.StatusNotFound
				} else if resp.StatusCode == http.StatusUnauthorized && req.URL.Path != "/v2/" {
					resp.Header.Set("WWW-Authenticate", header)
				}
			})
			g.Expect(client.ImageMetadata(t.Context(), m1+":v1", secret)).NotTo(BeNil())
			g.Expect(min(pingsIn(s.Requests()), 1)).To(Equal(pings))
		})
	}
}

// capsule is a Satellite Capsule's login. It hands out one token for as long as that lasts.
type capsule struct {
	issued    time.Time
	serial    int
	challenge bool
}

const capsuleTokenLife = 30 * 24 * time.Hour

func (c *capsule) handle(w http.ResponseWriter, req *http.Request) bool {
	ended := time.Since(c.issued) >= capsuleTokenLife
	switch user, _, _ := req.BasicAuth(); {
	case req.URL.Path == "/v2/token" && (user == "" || req.FormValue("account") != user):
		fmt.Fprint(w, `{"token":"unauthenticated"}`)
	case req.URL.Path == "/v2/token":
		if ended {
			c.issued, c.serial = time.Now(), c.serial+1
		}
		fmt.Fprintf(w, `{"token":"t%d","expires_in":"%.0f","issued_at":%q}`, c.serial, capsuleTokenLife.Seconds(), c.issued.Format(time.RFC3339))
	case req.Header.Get("Authorization") == fmt.Sprint("Bearer t", c.serial) && !ended:
		return bare(req)
	default:
		if c.challenge || req.Header.Get("Authorization") == "" {
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+m1Host+`/v2/token",service="capsule"`)
		}
		w.WriteHeader(http.StatusNotFound)
	}
	return true
}

func TestASatelliteCapsule(t *testing.T) {
	for _, challenge := range []bool{true, false} {
		inBubble(t, fmt.Sprint("works after its token has ended, or been replaced; with a challenge then: ", challenge), func(t *testing.T, g *WithT) {
			c := &capsule{issued: time.Now().Add(7*time.Minute - capsuleTokenLife), challenge: challenge}
			client, secret := intercepting(newSite().Registry, c.handle), secretFor(m1Host, "user", "x")
			readsInEveryWay(t, g, client, secret)
			g.Expect(c.serial).To(Equal(1))
			c.serial++
			readsInEveryWay(t, g, client, secret)
			g.Expect(errorOf(client.GetManifest(t.Context(), m1+":absent", secret))).To(MatchError(metadata.ErrNotFound))
		})
	}

	inBubble(t, "a token service whose clock is behind does not cost a token for each request", func(t *testing.T, g *WithT) {
		s := newSite()
		client := editing(s.Registry, func(req *http.Request, resp *http.Response) {
			if req.URL.Path == "/token" {
				reply := strings.Replace(string(must(io.ReadAll(resp.Body))), "{", `{"issued_at":"1999-12-31T00:00:00Z",`, 1)
				resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(reply)), -1
			}
		})
		g.Expect(client.ImageMetadata(t.Context(), m1+":v1", s.RequireLogin(m1Host))).NotTo(BeNil())
		g.Expect(s.Requests()).To(HaveLen(5))
	})
}

func TestHeadIsOnlyAnOptimisation(t *testing.T) {
	for _, status := range []int{302, 400, 401, 403, 404, 405, 429, 500, 501, 502, 503} {
		for _, host := range []string{m1Host, "store.example"} {
			inBubble(t, fmt.Sprint(host, " answers ", status, " to every HEAD"), func(t *testing.T, g *WithT) {
				s := newSite()
				s.RedirectBlobs(m1Host, "store.example")
				s.Fail(host, fake.Status(status).When(func(r fake.Request) bool { return r.Method == http.MethodHead }))
				readsInEveryWay(t, g, s.Client(), s.RequireLogin(m1Host))
			})
		}
	}

	t.Run("a registry on plain HTTP answers 400 to it, as a TLS server would", func(t *testing.T) {
		host := serving(t, nil)
		client := realClient(t, registryclient.WithInsecureHosts(host), registryclient.WithTransportWrapper(func(next http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(req *http.Request) (*http.Response, error) {
				resp, err := next.RoundTrip(req)
				if err == nil && req.Method == http.MethodHead {
					resp.StatusCode = http.StatusBadRequest
				}
				return resp, err
			})
		}))
		for range 2 {
			NewWithT(t).Expect(client.GetMetadata(t.Context(), host+"/app:v1", nil, metadata.Fresh())).NotTo(BeNil())
		}
	})

	inBubble(t, "every HEAD's connection is dropped", func(t *testing.T, g *WithT) {
		s := newSite()
		readsInEveryWay(t, g, s.Client(registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodHead {
				return nil, io.EOF
			}
			return s.Transport().RoundTrip(req)
		}))), nil)
	})

	inBubble(t, "answers stop being stale after an outage, though every HEAD gets 503", func(t *testing.T, g *WithT) {
		s := newSite()
		client := s.Client()
		must(client.GetMetadata(t.Context(), m1+":v1", nil))
		s.Fail(m1Host, fake.Status(503))
		time.Sleep(ttl)
		g.Expect(client.GetMetadata(t.Context(), m1+":v1", nil)).To(HaveField("Manifest.Stale", true))
		s.Heal(m1Host)
		s.Fail(m1Host, fake.Status(503).When(func(r fake.Request) bool { return r.Method == http.MethodHead }))
		readsInEveryWay(t, g, client, nil)
	})

	inBubble(t, "every HEAD has a wrong length", func(t *testing.T, g *WithT) {
		readsInEveryWay(t, g, editing(newSite().Registry, func(req *http.Request, resp *http.Response) {
			if req.Method == http.MethodHead {
				resp.ContentLength = 7
			}
		}), nil)
	})
}

func TestRightBytesOutrankWrongLabels(t *testing.T) {
	for _, label := range []string{oci.DockerList, oci.DockerManifest, ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest} {
		inBubble(t, "every manifest is served as "+label, func(t *testing.T, g *WithT) {
			s := newSite()
			client := editing(s.Registry, func(_ *http.Request, resp *http.Response) { resp.Header.Set("Content-Type", label) })
			readsInEveryWay(t, g, client, nil)
			g.Expect(client.GetManifest(t.Context(), m1+":v1", nil)).To(HaveField("Descriptor.MediaType", ocispec.MediaTypeImageIndex))

			child := entryFor(s.Registry, m1, fake.Image{}, nil)
			s.AddManifest(m1+":v1", ocispec.MediaTypeImageIndex, fmt.Appendf(nil, `{"schemaVersion":2,"manifests":[%s]}`, must(json.Marshal(child))))
			readsInEveryWay(t, g, client, nil)
		})
	}

	// relisted stores an image again, with its manifest changed, under an index that has the wrong size for it.
	relisted := func(t *testing.T, size int64, change func(*ocispec.Manifest)) *site {
		s := newSite()
		s.AddImage(m1+":v1", fake.Image{Docker: true})
		var manifest ocispec.Manifest
		must(0, json.Unmarshal(must(s.Client().GetManifest(t.Context(), m1+":v1", nil)).Raw, &manifest))
		change(&manifest)
		entry := s.AddManifest(m1, manifest.MediaType, must(json.Marshal(manifest)))
		entry.Size = size
		addIndexOf(s.Registry, m1+":v1", entry)
		return s
	}

	for _, size := range []int64{-1, 0, 1, 1 << 20} {
		inBubble(t, fmt.Sprint("a config has an odd type, and it and its manifest the wrong size ", size), func(t *testing.T, g *WithT) {
			s := relisted(t, size, func(m *ocispec.Manifest) { m.Config.Size, m.Config.MediaType = size, "application/json" })
			readsInEveryWay(t, g, s.client, nil)
			image := must(s.client.GetMetadata(t.Context(), m1+":v1", nil))
			blobs, config := image.Manifest.Blobs, image.Manifest.Config
			g.Expect(io.ReadAll(must(blobs.Open(t.Context(), config)))).To(Equal(image.RawConfig))
			s.Fail(m1, fake.CorruptBody())
			g.Expect(blobs.Stat(t.Context(), config)).To(MatchError(metadata.ErrNotFound), "unless its bytes are wrong too")
			g.Expect(errorOf(blobs.Open(t.Context(), config))).To(MatchError(metadata.ErrInvalidContent))
		})
	}

	for name, change := range map[string]func(*ocispec.Manifest){
		"one byte more": func(m *ocispec.Manifest) { m.Layers[0].Size++ },
		"-1":            func(m *ocispec.Manifest) { m.Layers[0].Size = -1 },
	} {
		inBubble(t, "but a layer is missing if its listed size is "+name, func(t *testing.T, g *WithT) {
			image := must(relisted(t, 1, change).client.GetMetadata(t.Context(), m1+":v1", nil))
			g.Expect(image.Manifest.Layers[0].Size).To(BeNumerically(">=", 0), "a caller may allocate by it")
			g.Expect(image.Manifest.Blobs.Stat(t.Context(), image.Manifest.Layers[0])).To(MatchError(metadata.ErrNotFound))
		})
	}
}

func TestCompression(t *testing.T) {
	read := func(image fake.Image, name string) (map[string][]byte, error) {
		r := fake.NewRegistry()
		r.AddImage(tagged, image)
		return registryclient.ExtractImageFiles(t.Context(), must(r.Client().GetMetadata(t.Context(), tagged, nil)), name)
	}
	g := NewWithT(t)
	g.Expect(read(fake.Image{Layers: [][]byte{must(base64.StdEncoding.DecodeString(bzip2Layer))}}, "file")).To(HaveKeyWithValue("file", []byte("bzip2")))
	g.Expect(read(fake.Image{Files: map[string]string{"BZh9": "tar"}}, "BZh9")).To(HaveKeyWithValue("BZh9", []byte("tar")))

	r := fake.NewRegistry()
	r.AddImage(tagged, fake.Image{})
	image := must(r.Client().GetMetadata(t.Context(), tagged, nil))
	image.Manifest.Layers[0] = r.AddBlob(source, "", []byte("\xfd7zXZ\x00\x00\x04"))
	g.Expect(errorOf(registryclient.ExtractImageFiles(t.Context(), image, "file"))).To(MatchError(HaveSuffix("xz compression is unsupported")))
}

func TestANewPasswordFromTheLoginFunction(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		inBubble(t, fmt.Sprint("serves the call in which the old one gets ", status), func(t *testing.T, g *WithT) {
			current := "first"
			client := intercepting(newSite().Registry, func(w http.ResponseWriter, req *http.Request) bool {
				switch _, given, hasLogin := req.BasicAuth(); {
				case given == current:
					return bare(req)
				case hasLogin:
					w.WriteHeader(status)
				default:
					w.Header().Set("WWW-Authenticate", `Basic realm="cloud"`)
					w.WriteHeader(http.StatusUnauthorized)
				}
				return true
			}, registryclient.WithLoginFunc(func(context.Context, string, string) (registryclient.Login, error) {
				return registryclient.Login{Username: "cloud", Password: current}, nil
			}))
			must(client.GetManifest(t.Context(), m1+":v1", nil))
			current = "second"
			g.Expect(client.ImageMetadata(t.Context(), m1+":v1", nil)).NotTo(BeNil())
		})
	}
}

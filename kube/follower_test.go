package kube_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	. "github.com/onsi/gomega"

	"k8s.io/client-go/rest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/kube"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

const (
	image     = "source.example/app:v1"
	tagSets   = "/apis/config.openshift.io/v1/imagetagmirrorsets"
	imageList = "/apis/config.openshift.io/v1/images"
	cas       = "/api/v1/namespaces/openshift-config/configmaps"
	secrets   = "/api/v1/namespaces/openshift-config/secrets"
)

// apiServer lists what it is given, by path, and has no other kind. The example operator's tests have a real one.
type apiServer struct {
	mu       sync.Mutex
	items    map[string]string
	statuses map[string]int
	version  int
	changed  chan struct{}
	asked    []string
}

func (s *apiServer) set(path, items string, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items[path], s.statuses[path] = items, status
	s.version++
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *apiServer) RoundTrip(req *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	query := req.URL.Query()
	s.asked = append(s.asked, req.URL.Path+"?"+query.Get("fieldSelector"))
	resp := &http.Response{StatusCode: cmp.Or(s.statuses[req.URL.Path], http.StatusNotFound), Header: http.Header{"Content-Type": {"application/json"}}, Body: http.NoBody}
	switch {
	case resp.StatusCode != http.StatusOK:
	case query.Get("watch") == "":
		list := fmt.Sprintf(`{"kind":"List","apiVersion":"v1","metadata":{"resourceVersion":"%d"},"items":[%s]}`, s.version, s.items[req.URL.Path])
		resp.Body = io.NopCloser(strings.NewReader(list))
	case query.Get("resourceVersion") == strconv.Itoa(s.version):
		events, w := io.Pipe()
		go func(changed chan struct{}) {
			defer w.Close()
			select {
			case <-changed:
			case <-req.Context().Done():
			}
		}(s.changed)
		resp.Body = events
	}
	return resp, nil
}

func mirrorSet(location string) string {
	return fmt.Sprintf(`{"apiVersion":"config.openshift.io/v1","kind":"ImageTagMirrorSet","metadata":{"name":"a"},
		"spec":{"imageTagMirrors":[{"source":"source.example","mirrors":[%q]}]}}`, location)
}

type fixture struct {
	*WithT
	*apiServer
	follower *kube.Follower
	changes  atomic.Int64
	log      strings.Builder
	// servedBy returns the host that the client gets the image from, once the follower has had time to act.
	servedBy func() string
}

func follow(t *testing.T, options kube.Options, prepare func(*apiServer)) *fixture {
	f := &fixture{WithT: NewWithT(t), apiServer: &apiServer{items: map[string]string{}, statuses: map[string]int{}, changed: make(chan struct{})}}
	registry := fake.NewRegistry()
	for _, host := range []string{"source", "one", "two"} {
		registry.AddImage(host+".example/app:v1", fake.Image{})
	}
	client := registry.Client()
	prepare(f.apiServer)
	options.OnChange, options.Logger = func() { f.changes.Add(1) }, slog.New(slog.NewTextHandler(&f.log, nil))
	var err error
	f.follower, err = kube.New(&rest.Config{Host: "http://api.invalid", Transport: f.apiServer}, client, options)
	f.Expect(err).To(Succeed())
	stopped := make(chan error)
	go func() { stopped <- f.follower.Start(t.Context()) }()
	t.Cleanup(func() { f.Expect(<-stopped).To(Succeed()) })
	f.servedBy = func() string {
		time.Sleep(time.Minute)
		synctest.Wait()
		location, err := client.GetOverride(t.Context(), image, nil)
		f.Expect(err).To(Succeed())
		return location.Registry
	}
	return f
}

func TestTheClientFollowsTheClusterAndKeepsTheLastGoodState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := follow(t, kube.Options{}, func(s *apiServer) { s.set(tagSets, mirrorSet("one.example"), http.StatusOK) })
		f.Expect(f.follower.Wait(t.Context())).To(Succeed())
		f.Expect(f.servedBy()).To(Equal("one.example"))

		f.set(tagSets, mirrorSet("not a place"), http.StatusOK)
		f.Expect(f.servedBy()).To(Equal("one.example"))
		f.Expect(f.follower.Err()).To(MatchError(ContainSubstring(`ImageTagMirrorSet "a"`)))
		f.set(tagSets, "", http.StatusInternalServerError)
		f.Expect(f.servedBy()).To(Equal("one.example"), "a failure is not taken for absence")

		f.set(tagSets, mirrorSet("two.example"), http.StatusOK)
		f.Expect(f.servedBy()).To(Equal("two.example"))
		f.Expect(f.follower.Err()).To(Succeed())
		time.Sleep(time.Hour)
		f.Expect(f.changes.Load()).To(BeEquivalentTo(2), "only a change is told")
	})
}

func TestAClusterWithNoneOfTheKindsIsReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own := mirror.Rule{Source: "source.example", Mirrors: []mirror.Mirror{{Location: "two.example"}}}
		f := follow(t, kube.Options{Rules: []mirror.Rule{own}}, func(*apiServer) {})
		f.Expect(f.servedBy()).To(Equal("two.example"))
		f.Expect(f.follower.Ready(), f.follower.Err()).To(BeTrue())
		f.Expect(f.asked).To(HaveEach(HavePrefix("/apis/")), "no ConfigMap and no Secret is asked for")

		f.set(tagSets, mirrorSet("one.example"), http.StatusOK)
		time.Sleep(5 * time.Minute)
		f.Expect(f.servedBy()).To(Equal("one.example"), "a kind that is installed later is found")
	})
}

func TestALackingPermissionIsNamedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const want = "the permission to list configmaps my-cas in the namespace openshift-config is lacking"
		f := follow(t, kube.Options{}, func(s *apiServer) {
			s.set(imageList, `{"apiVersion":"config.openshift.io/v1","kind":"Image","metadata":{"name":"cluster"},"spec":{"additionalTrustedCA":{"name":"my-cas"}}}`, http.StatusOK)
			s.set(cas, "", http.StatusForbidden)
		})
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		f.Expect(f.follower.Wait(ctx)).To(MatchError(ContainSubstring(want)))
		synctest.Wait()
		f.Expect(strings.Count(f.log.String(), want)).To(Equal(1))

		f.set(cas, "", http.StatusOK)
		f.Expect(f.follower.Wait(t.Context())).To(Succeed())
		synctest.Wait()
		f.Expect(f.asked).To(And(ContainElement(cas+"?metadata.name=my-cas"), Not(ContainElement(cas+"?"))))
	})
}

func TestThePullSecretIsReadIfItIsAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secret := func(content string) string {
			return fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":"openshift-config","name":"pull-secret"},"data":{".dockerconfigjson":%q}}`,
				base64.StdEncoding.EncodeToString([]byte(content)))
		}
		const good = `{"auths":{"a.example":{"auth":"dTpw"}}}`
		f := follow(t, kube.Options{PullSecret: true}, func(s *apiServer) { s.set(secrets, secret(good), http.StatusOK) })
		f.Expect(f.follower.Wait(t.Context())).To(Succeed())
		f.set(secrets, secret("s3cr3t"), http.StatusOK)
		f.servedBy()
		f.Expect(f.follower.PullSecret()).To(BeEquivalentTo(good))
		f.Expect(f.log.String()).To(And(ContainSubstring("Secret openshift-config/pull-secret"), Not(ContainSubstring("s3cr3t"))))
	})
}

func TestABadCAAtTheStartDoesNotLoseTheOthers(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	server, err := registry.Listen("127.0.0.1:0")
	g.Expect(err).To(Succeed())
	defer server.Close()
	registry.AddImage(server.Host+"/app:v1", fake.Image{})
	client, err := registryclient.New()
	g.Expect(err).To(Succeed())
	defer client.CloseIdleConnections()

	api := &apiServer{items: map[string]string{}, statuses: map[string]int{}, changed: make(chan struct{})}
	api.set(cas, fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","data":{"other.example":"junk","ca-bundle.crt":%q}}`, server.CABundle), http.StatusOK)
	options := kube.Options{CAConfigMap: types.NamespacedName{Namespace: "openshift-config", Name: "own"}, Logger: slog.New(slog.DiscardHandler)}
	follower, err := kube.New(&rest.Config{Host: "http://api.invalid", Transport: api}, client, options)
	g.Expect(err).To(Succeed())
	stopped := make(chan error)
	go func() { stopped <- follower.Start(t.Context()) }()
	t.Cleanup(func() { g.Expect(<-stopped).To(Succeed()) })
	g.Expect(follower.Wait(t.Context())).To(Succeed())
	g.Expect(follower.Err()).To(MatchError(ContainSubstring("other.example")))
	g.Expect(client.GetManifest(t.Context(), server.Host+"/app:v1", nil)).NotTo(BeNil())
}

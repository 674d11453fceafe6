package registryclient_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
)

type faultScope string

const (
	inRepository   faultScope = "repository"
	inLogin        faultScope = "login"
	inTokenService faultScope = "token service"
	inBlobStore    faultScope = "blob store"
	inHost         faultScope = "host"
	inConnection   faultScope = "connection"

	// everyone stands for every tenant, or every repository.
	everyone = -1
)

// simFault is one way in which one part of a mirror fails, for a time.
type simFault struct {
	scope faultScope
	host  string
	// target is the repository or the tenant, where the scope has one.
	target     int
	symptom    symptom
	start, end time.Time
}

type symptom struct {
	name  string
	fault fake.Fault
	// inBody says that it spoils manifests and blobs, and backsOff that it asks for fewer requests.
	inBody, backsOff bool
}

var (
	refusing = symptom{name: "refuses connections", fault: fake.Refuse()}
	symptoms = []symptom{
		{name: "hangs", fault: fake.Hang()}, {name: "hangs", fault: fake.Hang()}, {name: "hangs", fault: fake.Hang()},
		{name: "drops connections", fault: fake.Refuse()},
		{name: "answers 500", fault: fake.Status(500)}, {name: "answers 404", fault: fake.Status(404)}, {name: "answers 403", fault: fake.Status(403)},
		{name: "answers 429", fault: fake.RateLimit(0), backsOff: true},
		{name: "answers 429 for 2 s", fault: fake.RateLimit(2 * time.Second), backsOff: true},
		{name: "answers 503 for 20 s", fault: fake.Unavailable(20 * time.Second), backsOff: true},
		{name: "cuts bodies", fault: fake.CutBody(), inBody: true}, {name: "stalls", fault: fake.StallBody(), inBody: true},
		{name: "trickles", fault: fake.SlowBody(20), inBody: true}, {name: "corrupts", fault: fake.CorruptBody(), inBody: true},
	}
)

func (f *simFault) String() string {
	epoch := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // Where synctest's clock starts.
	return fmt.Sprintf("\n\t%s %d at %s %s from %v to %v", f.scope, f.target, f.host, f.symptom.name, f.start.Sub(epoch), f.end.Sub(epoch))
}

func (s *simulation) drawFault(random *rand.Rand) *simFault {
	scopes := []faultScope{inRepository, inRepository, inLogin, inLogin, inTokenService, inBlobStore, inHost, inConnection}
	f := &simFault{scope: scopes[random.IntN(len(scopes))], host: s.hosts[random.IntN(3)/2%len(s.hosts)], target: everyone}
	f.start = time.Now().Add(time.Duration(random.Int64N(int64(simLength / 2))))
	f.end = f.start.Add([]time.Duration{time.Second, 5 * time.Second, 40 * time.Second, 3 * time.Minute}[random.IntN(4)])
	f.symptom = symptoms[random.IntN(len(symptoms))]
	switch f.scope {
	case inRepository:
		f.target = random.IntN(simShared + 1)
	case inLogin:
		f.target = random.IntN(simTenants)
	case inConnection:
		f.symptom, f.end = symptom{name: "is forgotten"}, f.start
	case inHost, inBlobStore:
		if random.IntN(4) == 0 {
			f.symptom = refusing
		}
	case inTokenService:
	}
	if f.symptom.inBody && (f.scope == inLogin || f.scope == inTokenService) {
		f.symptom = symptoms[0] // The fake spoils no token's body.
	}
	return f
}

func (s *simulation) schedule(f *simFault) {
	if f.scope == inConnection {
		// It touches only the tenants who are then given such a connection: see noteSwallowed.
		async.AfterFunc(time.Until(f.start), func() { s.network.forget(f.host) })
		return
	}
	s.faults = append(s.faults, f)
	if f.scope == inLogin {
		return // The fake does not tell tenants apart, so RoundTrip does.
	}
	where := f.host
	if f.scope == inBlobStore {
		where = storeOf(f.host)
	}
	s.Fail(where, f.symptom.fault.When(func(r fake.Request) bool {
		return f.isActiveAt(time.Now()) && (f.scope != inTokenService || r.Kind == fake.TokenRequest) &&
			(f.scope != inRepository || f.host+"/"+r.Repository == repositoryAt(f.host, f.target))
	}))
}

func (f *simFault) isActiveAt(t time.Time) bool { return !t.Before(f.start) && t.Before(f.end) }

// touches reports whether a call is in the fault's scope, during the fault or its aftermath.
func (f *simFault) touches(c simCall) bool {
	switch {
	case c.ended.Before(f.start) || c.started.After(f.end.Add(aftermath)):
		return false
	case f.host != m1Host:
		// No call needs the second mirror, but one whose location has stayed there reads its layers.
		return c.depth == toLayer && c.index != nil && f.symptom.inBody
	case f.scope == inBlobStore:
		return c.depth != toManifest
	case f.symptom.backsOff:
		return true
	case f.scope == inRepository:
		return c.repository == f.target
	}
	return f.target == everyone || c.tenant == f.target
}

func (s *simulation) activeFault(matches func(*simFault) bool) *simFault {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.faults, func(f *simFault) bool { return f.isActiveAt(time.Now()) && matches(f) }); i >= 0 {
		return s.faults[i]
	}
	return nil
}

func (s *simulation) refuses(host string) bool {
	return s.activeFault(func(f *simFault) bool {
		return f.symptom.name == refusing.name && (f.scope == inHost && host == f.host || f.scope == inBlobStore && host == storeOf(f.host))
	}) != nil
}

func (s *simulation) tenantWho(req *http.Request) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if tenant, ok := s.tenantOf[req.Header.Get("Authorization")]; ok {
		return tenant
	}
	return everyone
}

func (s *simulation) noteSwallowed(req *http.Request) {
	f := &simFault{scope: inConnection, host: req.Host, target: s.tenantWho(req), symptom: symptom{name: "is forgotten"}, start: time.Now(), end: time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, f)
}

// RoundTrip is the registry with the faults of logins. It also learns whose each token is.
func (s *simulation) RoundTrip(req *http.Request) (*http.Response, error) {
	tenant := s.tenantWho(req)
	if f := s.activeFault(func(f *simFault) bool { return f.scope == inLogin && f.host == req.Host && f.target == tenant }); f != nil {
		failing := fake.NewRegistry()
		failing.Fail(f.host, f.symptom.fault)
		return failing.Transport().RoundTrip(req)
	}
	resp, err := s.Transport().RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK || !strings.HasSuffix(req.URL.Path, "/token") {
		return resp, err
	}
	body := must(io.ReadAll(resp.Body))
	resp.Body = io.NopCloser(bytes.NewReader(body))
	var reply struct{ Token string }
	must(0, json.Unmarshal(body, &reply))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tenantOf["Bearer "+reply.Token] = tenant
	return resp, nil
}

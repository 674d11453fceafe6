package registryclient_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/registryclient"
)

const m3Host = "m3.example"

// churn is a site where nothing stays put: its three mirrors change order, its tags move, its cache is too
// small, and any request may fail in any way, except at a well mirror.
type churn struct {
	// well is empty if no mirror is.
	well string
}

func newChurningSimulation(t *testing.T, random *rand.Rand) *simulation {
	s := newSimulation(t, random, []string{m1Host, m2Host, m3Host}, registryclient.WithCacheSize(256<<10))
	s.churn = &churn{well: oneOf(random, "", m1Host, m2Host, m3Host)}

	dice := rand.New(rand.NewPCG(random.Uint64(), 0)) // Matchers are called one at a time.
	for _, host := range slices.DeleteFunc(slices.Clone(s.hosts), func(host string) bool { return host == s.churn.well }) {
		for _, symptom := range symptoms {
			sometimes := symptom.fault.When(func(fake.Request) bool { return dice.IntN(30) == 0 })
			s.Fail(host, sometimes)
			s.Fail(storeOf(host), sometimes)
		}
	}

	for at := time.Duration(0); at < simLength; at += time.Duration(random.Int64N(int64(5 * time.Second))) {
		order, repository, version := slices.Clone(s.hosts), random.IntN(simShared+1), random.IntN(2)
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		async.AfterFunc(at, oneOf(random, func() { s.setMirrors(order) }, func() { s.moveTag(repository, version) }))
	}
	return s
}

func (s *simulation) moveTag(repository, version int) {
	for _, host := range s.hosts {
		s.Tag(repositoryAt(host, repository)+":v1", s.indexes[repository][version])
	}
}

// judge returns what is wrong with a call for an image that the tenant may read.
func (site *churn) judge(c simCall) error {
	if site.well != "" && c.deadline == 0 && c.err != nil {
		return fmt.Errorf("%s is well, and yet: %w", site.well, c.err)
	}
	return nil
}

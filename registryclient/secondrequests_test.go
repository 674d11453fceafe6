package registryclient_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

// getTwice asks for the source's v2 with a minute, and then with so little time that this makes a second request.
func (s *site) getTwice(shortDeadline time.Duration) error {
	var patient error
	wait := meanwhile(func() { patient = s.getManifestOf(source+":v2", time.Minute) })
	time.Sleep(latency / 2)
	hurried := s.getManifestOf(source+":v2", shortDeadline)
	wait()
	synctest.Wait()
	return errors.Join(patient, hurried)
}

func TestASecondRequest(t *testing.T) {
	inBubble(t, "that the mirrors' 404 decides does not end the first, which is waiting for the source", func(_ *testing.T, g *WithT) {
		s := newSite()
		s.Copy(m1, source)
		s.Tag(source+":v2", s.index)
		s.Delay(sourceHost, 4*time.Second)
		s.get(source+":absent", nil, time.Minute) // So that the client knows that the source needs no login.
		time.AfterFunc(latency, func() {
			s.Fail(sourceHost, fake.Refuse().When(func(r fake.Request) bool { return r.Name == "v2" }))
		})
		g.Expect(s.getTwice(6 * time.Second)).To(Succeed())
	})

	inBubble(t, "that a circuit lets past the first mirror does not make a patient caller begin again", func(_ *testing.T, g *WithT) {
		s := newServingSite()
		s.Copy(m1, source)
		s.Fail(m1, fake.Hang())
		// These open the first mirror's circuit for callers with as little time.
		_ = s.getManifestOf(source+":v2", 2*time.Second)
		time.Sleep(20 * time.Second)
		_ = s.getManifestOf(source+":v2", 2*time.Second)
		defer meanwhile(func() {
			time.Sleep(20 * time.Second)
			g.Expect(s.getManifestOf(source+":v2", 1500*time.Millisecond)).To(Succeed())
		})()
		g.Expect(s.getManifestOf(source+":v2", timeout+10*time.Second)).To(Succeed())
	})

	inBubble(t, "that replaces a stale answer does not leave the first caller with none", func(_ *testing.T, g *WithT) {
		s := newServingSite()
		must(0, s.getManifestOf(tagged, time.Minute))
		time.Sleep(ttl)
		s.Fail(m1, fake.Hang())
		s.Fail(m2, fake.Hang().Times(1))
		defer meanwhile(func() {
			time.Sleep(latency)
			g.Expect(s.getManifestOf(tagged, 1900*time.Millisecond)).To(Succeed())
		})()
		g.Expect(s.getManifestOf(tagged, 1900*time.Millisecond)).To(Succeed())
	})

	inBubble(t, "that still hangs when the first has timed out does not keep new callers from failing fast", func(_ *testing.T, g *WithT) {
		s := newServingSite()
		s.Fail(m1, fake.Hang())
		defer meanwhile(func() { every(2*time.Second, 4*time.Second, func() { _ = s.getManifest(":v2", time.Minute) }) })()
		time.Sleep(timeout + time.Second)
		g.Expect(timed(func() { g.Expect(s.getManifest(":v2", 5*time.Second)).To(MatchError(metadata.ErrUnavailable)) })).To(BeZero())
	})

	inBubble(t, "that loses does not count against the mirror that has answered the first", func(_ *testing.T, g *WithT) {
		s := newServingSite()
		s.Tag(m1+":v3", s.index)
		s.Tag(m2+":v3", s.index)
		s.Delay(m1Host, 900*time.Millisecond)
		g.Expect(s.getTwice(time.Second)).To(Succeed())
		s.Delay(m1Host, latency)
		g.Expect(s.get(source+":v3", nil, 500*time.Millisecond).Host()).To(Equal(m1Host))
	})

	inBubble(t, "that loses while the last mirror confirms a tag does not move its location", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Tag(m2+":v2", s.index)
		must(0, s.get(source+":v2", nil, time.Minute).Err)
		s.Tag(m1+":v2", s.index)
		time.Sleep(ttl)
		s.Delay(m1Host, latency)
		s.Delay(m2Host, 700*time.Millisecond)
		g.Expect(s.getTwice(1500 * time.Millisecond)).To(Succeed())
		g.Expect(s.servedBy(t, source+":v2", nil)).To(Equal(m2Host))
	})
}

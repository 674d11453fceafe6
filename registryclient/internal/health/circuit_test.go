package health

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/async"
)

func TestACircuitsStateDependsOnTheCallersTime(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	settings := Settings{HedgeDelay: s, ResponseTimeout: 30 * s, Cooldown: 30 * s}
	timesLeft := []time.Duration{500 * ms, 5 * s, async.Forever}
	for _, test := range []struct {
		name string
		// waits end unanswered, one after another, and then some time passes.
		waits []time.Duration
		then  time.Duration
		want  []state
	}{
		{"with no evidence it is closed", nil, time.Hour, []state{closed, closed, closed}},
		{"a wait that is shorter than anyone's convicts nobody", []time.Duration{100 * ms}, time.Hour, []state{closed, closed, closed}},
		{"a short wait counts for callers with no more time", []time.Duration{500 * ms}, 0, []state{suspect, closed, closed}},
		{"it opens for them when the response timeout has passed", []time.Duration{500 * ms}, 30 * s, []state{open, closed, closed}},
		{"a wait of the hedge delay makes it suspect for all", []time.Duration{s}, 30 * s, []state{open, suspect, suspect}},
		{"waits do not add up", []time.Duration{10 * s, 10 * s, 10 * s, 10 * s}, 0, []state{open, open, suspect}},
		{"a timeout opens it for all, whatever follows", []time.Duration{30 * s, 100 * ms}, 0, []state{open, open, open}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var c circuit
				for _, wait := range test.waits {
					sent := time.Now()
					time.Sleep(wait)
					c.recordSilence(sent, wait)
				}
				time.Sleep(test.then)
				var got []state
				for _, timeLeft := range timesLeft {
					got = append(got, c.state(settings.patience(timeLeft), settings))
				}
				NewWithT(t).Expect(got).To(Equal(test.want))
			})
		})
	}
}

func TestACircuitKeepsLittleEvidence(t *testing.T) {
	var c circuit
	for wait := 30 * time.Second; wait > 0; wait -= time.Millisecond {
		c.recordSilence(time.Now(), wait)
	}
	NewWithT(t).Expect(len(c.silences)).To(BeNumerically("<", 200))
}

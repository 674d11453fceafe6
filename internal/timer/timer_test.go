package timer_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/timer"
)

// With package time's own timers, this crashes the race detector.
func TestManyTimersThatAreAlreadyDueFireAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const goroutines, rounds = 16, 500
		started := time.Now()
		var fired atomic.Int64
		var all sync.WaitGroup
		for range goroutines {
			all.Go(func() {
				for range rounds {
					timer.AfterFunc(0, func() { fired.Add(1) }).Reset(-time.Second)
					<-timer.After(0)
				}
			})
		}
		all.Wait()
		synctest.Wait()
		g := NewWithT(t)
		g.Expect(fired.Load()).To(BeEquivalentTo(2 * goroutines * rounds))
		g.Expect(time.Since(started)).To(BeZero())
	})
}

func TestATimerFires(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*timer.Timer)
		want   []time.Duration
	}{
		"after its delay":                  {func(*timer.Timer) {}, []time.Duration{time.Second}},
		"once if it is reset to now":       {func(t *timer.Timer) { t.Reset(0) }, []time.Duration{0}},
		"when it is reset after a stop":    {func(t *timer.Timer) { t.Stop(); t.Reset(time.Minute) }, []time.Duration{time.Minute}},
		"never once it is stopped":         {(*timer.Timer).Stop, nil},
		"never once it has been discarded": {func(t *timer.Timer) { t.Discard(); t.Reset(0) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				started, times := time.Now(), make(chan time.Duration, 2)
				test.change(timer.AfterFunc(time.Second, func() { times <- time.Since(started) }))
				time.Sleep(2 * time.Hour)
				var fired []time.Duration
				for len(times) > 0 {
					fired = append(fired, <-times)
				}
				NewWithT(t).Expect(fired).To(Equal(test.want))
			})
		})
	}
}

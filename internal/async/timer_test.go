package async_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/async"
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
					async.AfterFunc(0, func() { fired.Add(1) }).Reset(-time.Second)
					<-async.After(0)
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
		change func(*async.Timer)
		want   []time.Duration
	}{
		"after its delay":                  {func(*async.Timer) {}, []time.Duration{time.Second}},
		"once if it is reset to now":       {func(t *async.Timer) { t.Reset(0) }, []time.Duration{0}},
		"when it is reset after a stop":    {func(t *async.Timer) { t.Stop(); t.Reset(time.Minute) }, []time.Duration{time.Minute}},
		"never once it is stopped":         {(*async.Timer).Stop, nil},
		"never once it has been discarded": {func(t *async.Timer) { t.Discard(); t.Reset(0) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				started, times := time.Now(), make(chan time.Duration, 2)
				test.change(async.AfterFunc(time.Second, func() { times <- time.Since(started) }))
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

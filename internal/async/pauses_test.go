package async_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/async"
)

// jobFunc is a job that keeps no results.
type jobFunc func(context.Context)

func (f jobFunc) Run(ctx context.Context) { f(ctx) }

func TestWhatIsLeftOfAPauseBudget(t *testing.T) {
	const deadline = time.Minute
	pause := func(ctx context.Context, b *async.PauseBudget) {
		defer b.Track(ctx)()
		time.Sleep(24 * time.Second)
	}
	for name, test := range map[string]struct {
		before func(context.Context, *async.PauseBudget)
		want   time.Duration
	}{
		"one pause may take a third of the time":           {func(context.Context, *async.PauseBudget) {}, 20 * time.Second},
		"all together may take half":                       {pause, 6 * time.Second},
		"and never less than nothing":                      {func(ctx context.Context, b *async.PauseBudget) { pause(ctx, b); pause(ctx, b) }, 0},
		"a limit that is removed leaves that on one pause": {func(ctx context.Context, b *async.PauseBudget) { pause(ctx, b); b.RemoveLimit(ctx) }, 12 * time.Second},
		"pauses at the same time count once": {func(ctx context.Context, b *async.PauseBudget) {
			async.For(3, 3, func(int) { pause(ctx, b) })
		}, 6 * time.Second},
		"a shared job's pause is its caller's": {func(ctx context.Context, b *async.PauseBudget) {
			_, _ = new(async.Group[int, jobFunc]).Do(ctx, 0, func() jobFunc { return func(ctx context.Context) { pause(ctx, b) } })
		}, 6 * time.Second},
		"another call's is not": {func(_ context.Context, b *async.PauseBudget) {
			other, cancel := context.WithTimeout(context.Background(), deadline+1)
			defer cancel()
			pause(other, b)
		}, 12 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), deadline)
				defer cancel()
				b := async.NewPauseBudget()
				test.before(ctx, b)
				gomega.NewWithT(t).Expect(b.Left(ctx)).To(gomega.Equal(test.want))
			})
		})
	}
}

package async

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onsi/gomega"
)

// scriptedJob does what a test has planned for it. Its number says in which order it began, from 1.
type scriptedJob struct {
	number int
	script script
	failed bool
}

type script func(context.Context) (failed bool)

func (j *scriptedJob) Run(ctx context.Context) { j.failed = j.script(ctx) }

func endsAfter(d time.Duration, failed bool) script {
	return func(ctx context.Context) bool {
		select {
		case <-time.After(d):
			return failed
		case <-ctx.Done():
			return true
		}
	}
}

func succeedsAfter(d time.Duration) script { return endsAfter(d, false) }

func failsAfter(d time.Duration) script { return endsAfter(d, true) }

// progressesFor reports progress once a second, and then succeeds.
func progressesFor(seconds int) script {
	return func(ctx context.Context) bool {
		for range seconds {
			time.Sleep(time.Second)
			RecordProgress(ctx)
		}
		return false
	}
}

func TestCallersWhoJoinAJob(t *testing.T) {
	const second, deadline, patience = time.Second, 9 * time.Second, 3 * time.Second
	hangs := failsAfter(time.Hour)
	insideAnother := func(inner script) script {
		return func(ctx context.Context) bool {
			var group Group[string, *scriptedJob]
			job, err := group.Do(ctx, "key", func() *scriptedJob { return &scriptedJob{script: inner} })
			return err != nil || job.failed
		}
	}
	for name, test := range map[string]struct {
		// The first job begins at 0. Ten callers arrive together, and all must get the same one at the same time.
		jobs    []script
		arrive  time.Duration
		wantJob int
		wantAt  time.Duration
		wantErr error
	}{
		"take its result":                              {[]script{succeedsAfter(2 * second)}, second, 1, 2 * second, nil},
		"share a second job when it stalls":            {[]script{hangs, succeedsAfter(second)}, second, 2, patience + second, nil},
		"do not wait for one that has long stalled":    {[]script{hangs, succeedsAfter(second)}, 5 * second, 2, 6 * second, nil},
		"wait while it makes progress":                 {[]script{progressesFor(8)}, second, 1, 8 * second, nil},
		"wait while a job that it waits for does":      {[]script{insideAnother(progressesFor(8))}, second, 1, 8 * second, nil},
		"take its result if the second job is slower":  {[]script{succeedsAfter(4 * second), hangs}, second, 1, 4 * second, nil},
		"take its result if the second job fails":      {[]script{succeedsAfter(5 * second), failsAfter(second)}, second, 1, 5 * second, nil},
		"wait for the second job if the first fails":   {[]script{failsAfter(4 * second), succeedsAfter(2 * second)}, second, 2, 5 * second, nil},
		"start over if it fails after a head start":    {[]script{failsAfter(2 * second), succeedsAfter(second)}, second, 2, 3 * second, nil},
		"start over only once":                         {[]script{failsAfter(2 * second), failsAfter(second)}, second, 2, 3 * second, nil},
		"take its failure if they came almost with it": {[]script{failsAfter(2 * second)}, time.Millisecond, 1, 2 * second, nil},
		"start no third job":                           {[]script{hangs, hangs}, second, 1, second + deadline, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, began := gomega.NewWithT(t), time.Now()
				group := Group[string, *scriptedJob]{Failed: func(j *scriptedJob) bool { return j.failed }}
				var started atomic.Int32
				newJob := func() *scriptedJob {
					number := int(started.Add(1))
					return &scriptedJob{number: number, script: test.jobs[min(number, len(test.jobs))-1]}
				}
				go func() { _, _ = group.Do(t.Context(), "key", newJob) }()
				time.Sleep(test.arrive)

				For(10, 10, func(int) {
					ctx, cancel := context.WithTimeout(t.Context(), deadline)
					defer cancel()
					job, err := group.Do(ctx, "key", newJob)
					g.Expect(errors.Is(err, test.wantErr)).To(gomega.BeTrue(), "the error is %v", err)
					g.Expect(job.number).To(gomega.Equal(test.wantJob))
					g.Expect(time.Since(began)).To(gomega.Equal(test.wantAt))
				})
				g.Expect(started.Load()).To(gomega.BeEquivalentTo(len(test.jobs)))
			})
		})
	}
}

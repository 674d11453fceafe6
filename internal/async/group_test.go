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

func (j *scriptedJob) outcome() Outcome {
	if j.failed {
		return WorthRepeating
	}
	return AnswersAll
}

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

// scriptedGroup runs its scripts in turn, one for each job.
type scriptedGroup struct {
	Group[string, *scriptedJob]
	scripts []script
	started atomic.Int32
}

func newScriptedGroup(scripts ...script) *scriptedGroup {
	return &scriptedGroup{Group: Group[string, *scriptedJob]{OutcomeOf: (*scriptedJob).outcome}, scripts: scripts}
}

// do returns the number of the job that has answered a call.
func (g *scriptedGroup) do(ctx context.Context, timeout time.Duration) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	job, err := g.Do(ctx, "key", func() *scriptedJob {
		number := int(g.started.Add(1))
		return &scriptedJob{number: number, script: g.scripts[min(number, len(g.scripts))-1]}
	})
	return job.number, err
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
		"take its result":                                     {[]script{succeedsAfter(2 * second)}, second, 1, 2 * second, nil},
		"share a second job when it stalls":                   {[]script{hangs, succeedsAfter(second)}, second, 2, patience + second, nil},
		"do not wait for one that has long stalled":           {[]script{hangs, succeedsAfter(second)}, 5 * second, 2, 6 * second, nil},
		"wait while it makes progress":                        {[]script{progressesFor(8)}, second, 1, 8 * second, nil},
		"wait while a job that it waits for does":             {[]script{insideAnother(progressesFor(8))}, second, 1, 8 * second, nil},
		"take its result if the second job is slower":         {[]script{succeedsAfter(4 * second), hangs}, second, 1, 4 * second, nil},
		"take its result if the second job fails":             {[]script{succeedsAfter(5 * second), failsAfter(second)}, second, 1, 5 * second, nil},
		"wait for the second job if the first fails":          {[]script{failsAfter(4 * second), succeedsAfter(2 * second)}, second, 2, 5 * second, nil},
		"start over if it fails after a head start":           {[]script{failsAfter(2 * second), succeedsAfter(second)}, second, 2, 3 * second, nil},
		"start over after a short head start too":             {[]script{failsAfter(2 * second), succeedsAfter(5 * second / 2)}, second / 5, 2, 9 * second / 2, nil},
		"start over only once":                                {[]script{failsAfter(2 * second), failsAfter(second)}, second, 2, 3 * second, nil},
		"take its failure if they came almost with it":        {[]script{failsAfter(2 * second)}, time.Millisecond, 1, 2 * second, nil},
		"have their failure at once, while a second job runs": {[]script{failsAfter(4 * second), hangs}, time.Millisecond, 1, 4 * second, nil},
		"share one more job each time that one stalls":        {[]script{hangs, hangs, hangs, hangs}, second, 1, second + deadline, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, began, group := gomega.NewWithT(t), time.Now(), newScriptedGroup(test.jobs...)
				go func() { _, _ = group.do(t.Context(), time.Minute) }()
				time.Sleep(test.arrive)

				For(10, 10, func(int) {
					job, err := group.do(t.Context(), deadline)
					g.Expect(errors.Is(err, test.wantErr)).To(gomega.BeTrue(), "the error is %v", err)
					g.Expect(job).To(gomega.Equal(test.wantJob))
					g.Expect(time.Since(began)).To(gomega.Equal(test.wantAt))
				})
				g.Expect(group.started.Load()).To(gomega.BeEquivalentTo(len(test.jobs)))
			})
		})
	}
}

func TestJobsForOneKey(t *testing.T) {
	const second = time.Second
	type call struct {
		arrives, timeout time.Duration
		// job answers it, or is 0 if it panics or its time runs out.
		job  int
		ends time.Duration
	}
	for name, test := range map[string]struct {
		jobs     []script
		detachAt time.Duration
		calls    []call
	}{
		"the oldest goes on while anyone waits, though it is too slow for each": {
			jobs:  []script{succeedsAfter(6 * second)},
			calls: []call{{0, 3 * second, 0, 3 * second}, {2 * second, 3 * second, 0, 5 * second}, {4 * second, 3 * second, 1, 6 * second}},
		},
		"a later one answers the caller who started the first": {
			jobs:  []script{failsAfter(time.Hour), succeedsAfter(second)},
			calls: []call{{0, time.Minute, 2, 3 * second}, {2 * second, 3 * second, 2, 3 * second}},
		},
		"a caller moves on from a later one that began before it came": {
			jobs:  []script{failsAfter(time.Hour), failsAfter(time.Hour), succeedsAfter(second)},
			calls: []call{{0, time.Minute, 3, 8 * second}, {5 * second, 6 * second, 3, 8 * second}, {6 * second, 6 * second, 3, 8 * second}},
		},
		"a caller starts only one": {
			jobs:  []script{failsAfter(time.Hour), failsAfter(time.Hour), succeedsAfter(second)},
			calls: []call{{0, 20 * second, 0, 20 * second}, {second, 9 * second, 0, 10 * second}},
		},
		"one that is unshared answers only its starter": {
			jobs:  []script{succeedsAfter(6 * second), func(ctx context.Context) bool { Unshare(ctx); return false }},
			calls: []call{{0, time.Minute, 1, 6 * second}, {2 * second, 3 * second, 2, 2 * second}},
		},
		"one that panics ends no other": {
			jobs:  []script{succeedsAfter(6 * second), func(context.Context) bool { panic("in the second job") }},
			calls: []call{{0, time.Minute, 1, 6 * second}, {2 * second, 3 * second, 0, 2 * second}},
		},
		"a detached one does not answer those who came later": {
			jobs: []script{succeedsAfter(3 * second)}, detachAt: second,
			calls: []call{{0, time.Minute, 1, 3 * second}, {2 * second, time.Minute, 2, 5 * second}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, began, group := gomega.NewWithT(t), time.Now(), newScriptedGroup(test.jobs...)
				if test.detachAt > 0 {
					AfterFunc(test.detachAt, func() { group.WaitOrDetach(t.Context(), "key", 0) })
				}
				For(len(test.calls), len(test.calls), func(i int) {
					got := call{arrives: test.calls[i].arrives, timeout: test.calls[i].timeout}
					time.Sleep(got.arrives)
					Catch(func() {
						if job, err := group.do(t.Context(), got.timeout); err == nil {
							got.job = job
						}
					})
					got.ends = time.Since(began)
					g.Expect(got).To(gomega.Equal(test.calls[i]))
				})
			})
		})
	}
}

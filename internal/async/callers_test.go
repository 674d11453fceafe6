package async

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onsi/gomega"
)

// waitingJob wants to wait for a while, and takes a moment to end whether it does or not.
type waitingJob struct {
	// inner, if set, has the job that this one leaves the waiting to.
	inner  *Group[string, *waitingJob]
	gaveUp bool
}

func (j *waitingJob) Run(ctx context.Context) {
	if j.inner == nil {
		j.gaveUp = GiveUpIfTooLong(ctx, time.Minute)
		time.Sleep(time.Millisecond)
		return
	}
	shared, err := j.inner.Do(ctx, "key", func() *waitingJob { return &waitingJob{} })
	j.gaveUp = err != nil || shared.gaveUp
}

func TestACallerWithTimeDoesNotJoinAJobThatIsGivingUp(t *testing.T) {
	for name, inner := range map[string]*Group[string, *waitingJob]{"its own": nil, "one that it waits for": {}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := gomega.NewWithT(t)
				var group Group[string, *waitingJob]
				start := func(timeout time.Duration) <-chan *waitingJob {
					result := make(chan *waitingJob, 1)
					go func() {
						ctx, cancel := context.WithTimeout(t.Context(), timeout)
						defer cancel()
						job, _ := group.Do(ctx, "key", func() *waitingJob { return &waitingJob{inner: inner} })
						result <- job
					}()
					synctest.Wait()
					return result
				}
				hurried, patient, joiner := start(time.Second), start(time.Hour), start(time.Second)

				g.Expect((<-hurried).gaveUp).To(gomega.BeTrue())
				patientsJob := <-patient
				g.Expect(patientsJob.gaveUp).To(gomega.BeFalse())
				g.Expect(<-joiner).To(gomega.BeIdenticalTo(patientsJob))
			})
		})
	}
}

package async

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// flight is one run of a job.
type flight[K comparable, J Job] struct {
	group   *Group[K, J]
	key     K
	job     J
	cancel  context.CancelFunc
	callers *callers
	started time.Time
	// waiting counts the callers. The group's lock guards it.
	waiting int
	// done is closed when Run has ended.
	done     chan struct{}
	panicked *Panic
}

func (g *Group[K, J]) start(starter caller, key K, job J) *flight[K, J] {
	f := &flight[K, J]{group: g, key: key, job: job, started: time.Now(), waiting: 1, done: make(chan struct{})}
	f.callers = &callers{all: []caller{starter}, progressed: f.started, released: make(chan struct{}), ignoreJoinersDeadlines: g.IgnoreJoinersDeadlines}
	ctx := context.WithValue(context.WithoutCancel(starter.ctx), callersKey{}, f.callers)
	ctx, f.cancel = context.WithCancel(ctx) //nolint:gosec // The last caller to leave cancels it.
	go f.run(ctx)
	return f
}

func (f *flight[K, J]) run(ctx context.Context) {
	defer func() {
		f.group.mu.Lock()
		defer f.group.mu.Unlock()
		f.closeToNewCallers()
		f.callers.release(false)
		close(f.done)
	}()
	f.panicked = Catch(func() { f.job.Run(ctx) })
}

func (f *flight[K, J]) isTooOld() bool {
	return f.group.MaxAge > 0 && time.Since(f.started) >= f.group.MaxAge
}

func (f *flight[K, J]) closeToNewCallers() {
	flights := f.group.flights
	if flights[f.key] = slices.DeleteFunc(flights[f.key], func(other *flight[K, J]) bool { return other == f }); len(flights[f.key]) == 0 {
		delete(flights, f.key)
	}
}

// seat is one caller's place in a flight.
type seat[K comparable, J Job] struct {
	*flight[K, J]
	isStarter bool
}

// ended is closed when the caller has nothing more to wait for.
func (s seat[K, J]) ended() <-chan struct{} {
	if s.isStarter {
		return s.done
	}
	return s.callers.released
}

func (s seat[K, J]) wait(ctx context.Context) error {
	select {
	case <-s.ended():
		return s.err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// waitUnlessStalled returns errStalled once the job has made no progress for the caller's [Patience]. That counts the
// time before the caller came, so it leaves a job at once that has long been stuck.
func (s seat[K, J]) waitUnlessStalled(ctx context.Context) error {
	patience := Patience(ctx)
	for wait := patience - s.callers.stalledFor(); wait > 0; wait = patience - s.callers.stalledFor() {
		select {
		case <-s.ended():
			return s.err()
		case <-ctx.Done():
			return ctx.Err()
		case <-After(wait):
		}
	}
	return cmp.Or(ctx.Err(), errStalled)
}

func (s seat[K, J]) leave() {
	s.group.mu.Lock()
	defer s.group.mu.Unlock()
	s.waiting--
	if s.waiting == 0 {
		s.closeToNewCallers()
		s.cancel()
	}
}

// The methods below may be called only once the seat has ended.

func (s seat[K, J]) err() error {
	if !s.isStarter && s.callers.unshared {
		return ErrUnshared
	}
	return nil
}

func (s seat[K, J]) hasResult() bool { return s.err() == nil && s.panicked == nil }

func (s seat[K, J]) hasFailed() bool { return s.hasResult() && s.group.Failed(s.job) }

// failedWithout reports whether the job has failed in tries that began before a caller arrived. Callers who
// come together never do so at the same instant, so the first twentieth of that time does not count.
func (s seat[K, J]) failedWithout(c caller) bool {
	failingFor := s.callers.stalledFor()
	missed := failingFor - time.Since(c.arrived)
	return s.hasFailed() && missed > failingFor/20
}

package async

import (
	"context"
	"slices"
	"time"
)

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

// poll reports whether the seat has ended. If it has not, ends is closed when it does, and otherwise ends is nil.
func (s seat[K, J]) poll() (hasEnded bool, ends <-chan struct{}) {
	select {
	case <-s.ended():
		return true, nil
	default:
		return false, s.ended()
	}
}

// waitAsJoiner waits for another caller's job, and for a later one too whenever the latest stalls or fails.
// It returns the seat that answers the caller.
func (g *Group[K, J]) waitAsJoiner(c caller, first seat[K, J], newJob func() J) (seat[K, J], error) {
	maxPause := ShortestMaxPause(c.ctx)
	isLive := func(f *flight[K, J]) bool { return f.callers.stalledFor() < maxPause }
	for latest := first; ; {
		firstHasEnded, firstEnds := first.poll()
		latestHasEnded, latestEnds := latest.poll()
		untilStalled := maxPause - latest.callers.stalledFor()
		needsAnother := latestHasEnded && latest.shouldStartOver(c) || !latestHasEnded && untilStalled <= 0

		switch {
		case firstHasEnded && first.hasResult() && !first.shouldStartOver(c):
			return first, nil
		case latestHasEnded && !latest.endedInFailure():
			return latest, latest.err() // It has an answer, has panicked, or is unshared.
		case c.ctx.Err() != nil && latestHasEnded:
			return latest, c.ctx.Err()
		case c.ctx.Err() != nil:
			return first, c.ctx.Err() // It has run for longer, so it is likelier to explain why the time ran out.
		case needsAnother && !latest.isStarter:
			latest = g.join(c, first.key, newJob, slices.Backward, isLive)
			defer latest.leave() // Each seat is kept to the end, since its job may still answer.
		case firstHasEnded && latestHasEnded:
			return latest, nil
		default:
			var stalls <-chan time.Time
			if untilStalled > 0 {
				stalls = After(untilStalled)
			}
			select {
			case <-firstEnds:
			case <-latestEnds:
			case <-stalls:
			case <-c.ctx.Done():
			}
		}
	}
}

func (s seat[K, J]) leave() {
	s.group.mu.Lock()
	defer s.group.mu.Unlock()
	s.waiting--
	if s.waiting == 0 {
		s.detach()
		s.cancel(nil)
	}
}

// The methods below may be called only once the seat has ended.

func (s seat[K, J]) err() error {
	if s.isStarter {
		return nil
	}
	return s.callers.releaseErr
}

func (s seat[K, J]) hasResult() bool { return s.err() == nil && s.endedBy.panicked == nil }

func (s seat[K, J]) endedInFailure() bool { return s.hasResult() && s.endedBy.hasFailed() }

// shouldStartOver reports whether the job has failed in tries that began before a caller came. Callers who
// come together never do so at the same instant, so the first twentieth of that time does not count.
func (s seat[K, J]) shouldStartOver(c caller) bool {
	if !s.hasResult() || s.endedBy.outcome != WorthRepeating {
		return false
	}
	failingSince := s.callers.lastProgress()
	return c.arrived.Sub(failingSince) > s.endedAt.Sub(failingSince)/20
}

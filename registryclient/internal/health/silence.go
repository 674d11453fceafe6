package health

import "time"

// Status is what a call needs to know about an attempt, besides its result.
type Status struct {
	// Silent says that it has heard nothing for its hedge delay.
	Silent bool
	// WasFailing says that the place was failing before this attempt began.
	WasFailing bool
	// BackendDown says that the place has been timing out for everyone, so once it is Silent a stale
	// answer is better than waiting.
	BackendDown bool
	// PostponedTo is the later turn at which a circuit that has stopped it would let another through, or 0.
	PostponedTo Turn
}

// AllowsHedge reports whether the next place may be asked while this attempt runs. The source does not hedge a
// mirror that is merely slow, since a site with mirrors wants as few requests there as it can have.
func (s Status) AllowsHedge(byMirror bool) bool { return s.Silent && (byMirror || s.WasFailing) }

// Status returns the attempt's status.
func (a *Attempt) Status() Status {
	a.monitor.mu.Lock()
	defer a.monitor.mu.Unlock()
	return a.status
}

// Pause keeps a wait that is the client's own, such as for a credential helper, from being taken
// for the place's silence. It returns what to call after the wait.
func (a *Attempt) Pause() (resume func()) {
	a.monitor.mu.Lock()
	defer a.monitor.mu.Unlock()
	a.pauses++
	return func() {
		a.monitor.mu.Lock()
		defer a.monitor.mu.Unlock()
		a.resume()
	}
}

func (a *Attempt) resume() {
	a.pauses--
	a.lastHeard = time.Now()
}

// Heard records a sign of life, such as the response to a request that was shared with another attempt.
func (a *Attempt) Heard() {
	a.monitor.mu.Lock()
	defer a.monitor.mu.Unlock()
	a.heard()
}

func (a *Attempt) heard() {
	a.lastHeard = time.Now()
	if a.slot != nil {
		a.slot.host.lastHeard = a.lastHeard
	}
}

func (a *Attempt) silentSince() time.Time {
	switch {
	case a.pauses > 0:
		return time.Now()
	// A queue is the client's own doing, so while the attempt is in one, what others hear counts.
	case a.begun.IsZero() && a.slot != nil && a.slot.host.lastHeard.After(a.lastHeard):
		return a.slot.host.lastHeard
	}
	return a.lastHeard
}

// unansweredSince is silentSince without the time in the queue, which is no evidence against anyone.
func (a *Attempt) unansweredSince() time.Time {
	if since := a.silentSince(); since.After(a.begun) {
		return since
	}
	return a.begun
}

// slowAnswerTime is how long to allow a registry that has lately been slow, or 0. Without it, an overloaded
// registry would seem silent to every request, and each would bring a hedge, a canary or a copy.
func (a *Attempt) slowAnswerTime() time.Duration {
	return min(2*a.slowest(), a.monitor.ResponseTimeout/2, a.timeLeft()/3*2)
}

// expectSilence marks the attempt as one at a failing place, and hedges it in time for another place to answer.
func (a *Attempt) expectSilence() {
	a.status.WasFailing = true
	a.hedgeDelay = min(a.hedgeDelay, a.timeLeft()/2)
	a.hedgeTimer.Reset(a.hedgeDelay - time.Since(a.silentSince()))
}

// checkSilence runs when the hedge timer fires.
func (a *Attempt) checkSilence() {
	a.monitor.mu.Lock()
	defer a.monitor.mu.Unlock()
	if a.ended {
		return
	}
	if left := max(a.hedgeDelay, a.slowAnswerTime()) - time.Since(a.silentSince()); left > 0 {
		a.hedgeTimer.Reset(left)
		return
	}
	a.status.Silent = true
	a.blame(a.unansweredSince(), false)
	select {
	case a.onSilence <- struct{}{}:
	default:
	}
}

package batch

import (
	"context"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
)

const (
	// longestTrial is how long requests for a range go one at a time, at a registry that may ignore Range.
	longestTrial = time.Second
	// maxRefusals is how many ranges a registry that has honoured none may refuse before it is asked for no more.
	maxRefusals = 3
)

// RangeAnswer is what a registry has made of a request for a range.
type RangeAnswer int

const (
	// RangeHonoured means that it sent the range.
	RangeHonoured RangeAnswer = iota
	// RangeIgnored means that it sent the whole blob.
	RangeIgnored
	// RangeRefused means that it failed, and then sent the whole blob when asked for that. That may be chance.
	RangeRefused
)

// rangeSupport is whether a registry honours the Range header.
type rangeSupport struct {
	honoured, ignored bool
	refusals          int
	// trial has room for one request until trialEnds, or until known is closed.
	trial     chan struct{}
	trialEnds time.Time
	known     chan struct{}
}

func (j *Job) rangeSupport(registry string) *rangeSupport {
	r := &j.host(registry).ranges
	if r.trial == nil {
		*r = rangeSupport{trial: make(chan struct{}, 1), trialEnds: time.Now().Add(longestTrial), known: make(chan struct{})}
	}
	return r
}

// AwaitRangeTrial waits for a turn to ask a registry for a range, which lasts until done is called. The first
// requests go one at a time, since a registry that ignores Range would start to send a whole blob for each.
func (j *Job) AwaitRangeTrial(ctx context.Context, registry string) (done func()) {
	j.mu.Lock()
	r := j.rangeSupport(registry)
	j.mu.Unlock()
	select {
	case r.trial <- struct{}{}:
		return func() { <-r.trial }
	case <-r.known:
	case <-async.After(time.Until(r.trialEnds)):
	case <-ctx.Done():
	}
	return func() {}
}

// RecordRange records a registry's answer to a request for a range.
func (j *Job) RecordRange(registry string, answer RangeAnswer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	r := j.rangeSupport(registry)
	wasKnown := r.honoured || r.ignored
	switch answer {
	case RangeHonoured:
		r.honoured = true
	case RangeIgnored:
		r.ignored = true
	case RangeRefused:
		r.refusals++
		r.ignored = r.ignored || !r.honoured && r.refusals >= maxRefusals
	}
	if !wasKnown && (r.honoured || r.ignored) {
		close(r.known)
	}
}

// IgnoringRange returns the registries that have ignored a request for a range, sorted.
func (j *Job) IgnoringRange() (registries []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for name, h := range j.hosts {
		if h.ranges.ignored {
			registries = append(registries, name)
		}
	}
	slices.Sort(registries)
	return registries
}

package registryclient

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/hostpolicy"
	"github.com/releasemeta/releasemeta/internal/wire"
	"github.com/releasemeta/releasemeta/metadata"
)

// piece is a manifest or a config, with the answer that entitles the caller to it. The zero value
// is none.
type piece struct {
	content *content
	answer
	stale, justFetched bool
}

// fetch gets one piece of an image. parent is the piece that lists it, if any.
func (l *lookup) fetch(ctx context.Context, t target, parent piece) (piece, *metadata.Error) {
	key := answerKey{l.credential.ID, l.route.placesKey, t}
	last, known := l.recall(key)
	if l.current(last) {
		return last, nil
	}
	// The right to read a manifest covers what it lists, in the same repository.
	if parent.content != nil && !l.options.Fresh && (!known || last.place == parent.place) {
		if held := l.cache.content(l.route.places[parent.place].Place, t.digest, t.isConfig); held != nil {
			vouched := piece{held, parent.answer, parent.stale, parent.justFetched}
			vouched.digest = t.digest
			l.cache.record(key, vouched.answer)
			return vouched, nil
		}
	}
	l.asked = true
	return l.ask(ctx, key, last, known, parent)
}

// recall returns the last answer for key, and its content if that is still held.
func (l *lookup) recall(key answerKey) (last piece, known bool) {
	a, known := l.cache.answer(l.route, key)
	if !known {
		return piece{}, false
	}
	return piece{content: l.cache.content(l.route.places[a.place].Place, a.digest, key.target.isConfig), answer: a}, true
}

// current reports whether p may be served without asking.
func (l *lookup) current(p piece) bool {
	return !l.options.Fresh && p.content != nil && time.Since(p.checked) < l.ttl
}

// ask gets a piece from the registries, or failing that a stale one. Its receiver is a copy, so
// that a look-up moves to the heap only when it comes this far.
func (l lookup) ask(ctx context.Context, key answerKey, last piece, known bool, parent piece) (piece, *metadata.Error) {
	sticky, beside := -1, -1
	if known && l.route.places[last.place].Mirror {
		sticky = last.place
	}
	if parent.content != nil {
		l.route = l.route.provenAt(parent.place)
		// The mirrors come first again, unless it was in this call that they failed.
		if parent.justFetched || l.route.places[parent.place].Mirror {
			beside = parent.place
		}
	}
	work := task(&l, key.target, l.route.order(sticky, beside), func(ctx context.Context, session *wire.Session, place int) (piece, error) {
		asked := time.Now()
		got, err := l.askAt(ctx, session, place, key.target, last.digest)
		if err != nil {
			if errors.Is(err, metadata.ErrNotFound) {
				l.cache.forget(l.route, key, place)
			}
			return piece{}, err
		}
		return piece{content: got, answer: answer{place: place, digest: got.digest, checked: asked}, justFetched: true}, nil
	})

	if l.options.Fresh {
		// What is under way may have been read before this call began.
		l.fetches.Outwait(ctx, key, l.policy.Settings().OvertakeAfter)
	}
	outcome, ctxErr := hostpolicy.Retry(ctx, l.policy, func(previous hostpolicy.Outcome[piece]) (hostpolicy.Outcome[piece], error) {
		outcome, err := l.fetches.Do(ctx, key, l.round(key, work, previous))
		// Retries have failed before, and there is a stale answer to give at once.
		if _, haveStale := l.staleAnswer(key, outcome.Failures); haveStale && last.outage {
			outcome = outcome.WithoutRetry()
		}
		return outcome, err
	})
	if outcome.Succeeded {
		return outcome.Value, nil
	}
	if stale, ok := l.staleAnswer(key, outcome.Failures); ok && !errors.Is(ctxErr, context.Canceled) {
		l.cache.markOutage(key)
		l.logChoice(ctx, "serving a stale answer", l.route.at(stale.place, key.target.tag, key.target.digest), outcome.Failures[stale.place])
		return stale, nil
	}
	return piece{}, l.route.errorFrom(key.target, outcome.Failures, ctxErr)
}

// round is one pass over the places, shared by all who want the same piece.
func (l *lookup) round(key answerKey, work *hostpolicy.Task[piece], previous hostpolicy.Outcome[piece]) flight.Work[hostpolicy.Outcome[piece]] {
	return flight.Work[hostpolicy.Outcome[piece]]{
		Cached: func() (hostpolicy.Outcome[piece], bool) {
			last, _ := l.recall(key)
			return hostpolicy.Outcome[piece]{Succeeded: true, Value: last}, l.current(last)
		},
		Run: func(ctx context.Context, publish func(hostpolicy.Outcome[piece])) hostpolicy.Outcome[piece] {
			outcome := hostpolicy.Round(ctx, l.policy, work, previous, publish)
			if got := &outcome.Value; outcome.Succeeded {
				outcome.Release()
				got.term = l.cache.term(key.credential, l.route.places[got.place].Place)
				l.cache.record(key, got.answer)
			}
			return outcome
		},
	}
}

// askAt gets a target from one place: with a HEAD if that confirms content that the place has
// supplied before, and otherwise with a GET.
func (l *lookup) askAt(ctx context.Context, session *wire.Session, place int, t target, lastDigest digest.Digest) (*content, error) {
	at := l.route.places[place].Place
	held := l.cache.content(at, cmp.Or(t.digest, lastDigest), t.isConfig)
	switch {
	case held != nil && t.isConfig:
		return held, session.StatBlob(ctx, t.digest, int64(len(held.raw)))
	case held != nil:
		if now, err := session.HeadManifest(ctx, cmp.Or(string(t.digest), t.tag)); err != nil || now == held.digest {
			return held, err
		}
	}

	fetched := &content{digest: t.digest}
	var err error
	if t.isConfig {
		fetched.raw, fetched.config, err = session.GetConfig(ctx, t.digest)
	} else {
		var m wire.Manifest
		m, err = session.GetManifest(ctx, t.tag, t.digest)
		fetched.digest, fetched.raw, fetched.manifest = m.Digest, m.Raw, m.Parsed
	}
	if err != nil {
		return nil, err
	}
	fetched.raw = slices.Clone(fetched.raw) // Without the reading buffer's spare room.
	l.cache.keep(at, fetched)
	return fetched, nil
}

// staleAnswer returns the last answer, if the place that gave it is down and it is not too old.
func (l *lookup) staleAnswer(key answerKey, failures []*failure.Error) (piece, bool) {
	last, _ := l.recall(key)
	last.stale = true
	return last, !l.options.Fresh && last.content != nil && time.Since(last.checked) < l.staleFor &&
		last.place < len(failures) && failures[last.place] != nil && metadata.Retryable(failures[last.place])
}

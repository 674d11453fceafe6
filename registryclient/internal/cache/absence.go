package cache

import (
	"errors"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
)

// absence is a verdict that no place would give a credential a target. It is kept, and repeated, only
// for calls with [metadata.CacheAbsence].
type absence struct {
	verdict metadata.Error
	given   time.Time
}

// recallAbsence returns a copy of such a verdict that is within the TTL, or nil.
func (v *view) recallAbsence(target failover.Target) *metadata.Error {
	known, ok := v.cache.absences.Get(v.grantKey(target))
	if !ok || v.fresh || time.Since(known.given) >= v.cache.TTL {
		return nil
	}
	if _, _, hasAppearedSince := v.recall(target); hasAppearedSince {
		return nil
	}
	known.verdict.Ref, known.verdict.Attempts = v.route.imageRef, slices.Clone(known.verdict.Attempts)
	return &known.verdict
}

// recordAbsence also takes a refusal, which is what some registries answer for a repository that they lack.
func (v *view) recordAbsence(target failover.Target, verdict *metadata.Error) {
	if !errors.Is(verdict, metadata.ErrNotFound) && !errors.Is(verdict, metadata.ErrUnauthorized) {
		return
	}
	const attemptBytes = 320
	known := absence{*verdict, time.Now()}
	known.verdict.Attempts = slices.Clone(verdict.Attempts)
	v.cache.absences.Put(v.grantKey(target), known, len(target.Name())+len(verdict.Attempts)*(attemptBytes+len(v.route.imageRef)))
}

package health

import (
	"slices"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
)

// repositoryKey is one credential's manifests, blobs or tag list in one repository.
type repositoryKey struct {
	credential pullsecret.ID
	place      address.Place
	kind       oci.Kind
}

// repositoryCircuit is the circuit that every silent attempt counts against.
type repositoryCircuit struct {
	circuit
	// onlyName is the tag or digest that was silent, or empty once there has been more than one.
	onlyName string
}

// onlyOthersHung reports whether all the evidence is about another tag or digest than name.
func (r *repositoryCircuit) onlyOthersHung(name string) bool {
	return r.onlyName != "" && r.onlyName != name
}

// backendOf returns the kind whose circuits k counts against. Layers come from where other blobs do.
func backendOf(k oci.Kind) oci.Kind {
	if k == oci.LayerKind {
		return oci.BlobKind
	}
	return k
}

func (a *Attempt) repositoryKey() repositoryKey {
	return repositoryKey{a.subject.Credential, a.subject.Place, backendOf(a.subject.Kind)}
}

// blame records that the attempt has heard nothing since some time. timedOut says that the response
// timeout or the caller's deadline ended the wait.
func (a *Attempt) blame(since time.Time, timedOut bool) {
	length := time.Since(since)
	if answeredMeanwhile := a.blamed != nil && a.blamed.cause == nil; answeredMeanwhile || !a.isEvidence(length) {
		return
	}
	const circuitBytes = 256
	key, name := a.repositoryKey(), a.subject.Name
	r := a.monitor.repositories.GetOrPut(key.credential, key, &repositoryCircuit{onlyName: strings.Clone(name)}, key.place.Size()+len(name)+circuitBytes)
	r.recordSilence(since, length)
	a.blamed = &r.circuit
	if r.onlyName != name {
		r.onlyName = ""
	}

	b := a.backend()
	b.recordSilence(since, length)
	if timedOut && len(b.witnesses) < witnessesNeeded && !slices.Contains(b.witnesses, key.credential) {
		b.witnesses = append(b.witnesses, key.credential)
	}
}

// isEvidence reports whether a silence of some length counts against the attempt's repository circuit. A
// long one always does. A short one, cut off by a tight deadline, may be ordinary latency, so it counts
// only with a second sign of trouble: the place was failing already, or had left its last request
// unanswered, or has meanwhile answered other requests and so is faster than this one was.
func (a *Attempt) isEvidence(length time.Duration) bool {
	if reachedAService := len(a.admitted) > 0; !reachedAService || length <= 0 {
		return false
	}
	isLong := length >= a.monitor.canaryDelay()
	wasInTrouble := a.status.WasFailing || a.canaryAtOnce
	wasOvertaken := a.lastSent.service != nil && a.lastSent.answeredSince()
	return isLong || wasInTrouble || wasOvertaken
}

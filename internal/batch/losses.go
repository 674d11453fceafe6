package batch

import "github.com/opencontainers/go-digest"

// Blob is a blob in one of a registry's repositories.
type Blob struct {
	Repository string
	Digest     digest.Digest
}

// Sample is the last byte of a blob. A registry that sends it is not cutting every answer short.
type Sample struct {
	Blob
	Offset int64
	// HasArrived is false for one that a manifest only lists.
	HasArrived bool
}

// Losses is the evidence that a registry has lost a blob's file.
type Losses struct {
	// Empty counts the answers in a row that brought none of its bytes, and Samples the times in between
	// that the registry did send its sample.
	Empty, Samples int
}

// cheapSample is the offset up to which a sample costs little, even at a registry that ignores Range.
const cheapSample = 16 << 10

// RecordSample replaces a registry's sample, unless the new one is less sure to arrive, or would cost more to read.
func (j *Job) RecordSample(registry string, sample Sample) {
	j.mu.Lock()
	defer j.mu.Unlock()
	h := j.host(registry)
	switch present := h.sample; {
	case present == nil, sample.HasArrived && !present.HasArrived:
		h.sample = &sample
	case sample.HasArrived == present.HasArrived && sample.Offset <= max(present.Offset, cheapSample):
		h.sample = &sample
	}
}

// Sample returns a registry's sample, or nil.
func (j *Job) Sample(registry string) *Sample {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.host(registry).sample
}

// Losses returns what was last recorded of a blob.
func (j *Job) Losses(registry string, blob Blob) Losses {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.host(registry).losses[blob]
}

// RecordLosses keeps the evidence for the blob's next try, since a rate limit may let only one request of each through.
func (j *Job) RecordLosses(registry string, blob Blob, losses Losses) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if losses == (Losses{}) {
		delete(j.host(registry).losses, blob)
	} else {
		j.host(registry).losses[blob] = losses
	}
}

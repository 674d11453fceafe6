package batch

import "github.com/opencontainers/go-digest"

// Blob is a blob in one of a registry's repositories.
type Blob struct {
	Repository string
	Digest     digest.Digest
}

// Sample is a blob that a registry has sent bytes of, from an offset on.
type Sample struct {
	Blob
	Offset int64
}

// Losses is the evidence that a registry has lost a blob's file.
type Losses struct {
	// Empty counts the answers in a row that brought none of its bytes, and Samples the times in between
	// that the registry did send its sample.
	Empty, Samples int
}

// cheapSample is the offset up to which a sample costs little, even at a registry that ignores Range.
const cheapSample = 1 << 20

// RecordSample replaces a registry's sample, unless the new one would cost more to read.
func (j *Job) RecordSample(registry string, sample Sample) {
	j.mu.Lock()
	defer j.mu.Unlock()
	h := j.host(registry)
	if h.sample == nil || sample.Offset <= max(h.sample.Offset, cheapSample) {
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

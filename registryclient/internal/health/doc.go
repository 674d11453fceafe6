// Package health decides whether a request may be sent now. It keeps the circuit breakers, the backoffs that
// registries ask for, and the limits on concurrency. Everything happens within an [Attempt]: the asking of one place
// for one thing.
//
// # When a place is asked
//
// A call goes through its places in order, mirrors before the source. It starts the next when the last has failed,
// or as a hedge when the last is silent: see [Status.AllowsHedge]. Each attempt then passes these gates, in order:
//
//  1. It waits for a slot at the registry (slots.go). A 429 leaves its credential fewer (ratelimit.go).
//  2. The circuit for its credential in that repository must let it through (blame.go).
//  3. The host must not have given its credential a long Retry-After that still holds (ratelimit.go).
//  4. The circuit of each service that it sends to, which all tenants share, must let it through (service.go).
//
// Function decide has the table that both follow. A circuit may skip an attempt, or postpone it to a later [Turn] of
// its call. The first success cancels the call's other attempts, and their canaries.
//
// # What counts against a circuit
//
// Only silence does: no answer, or a connection that is slow to fail. Any answer closes it, even an error. A registry
// that has lately been slow, or hangs behind a live /v2/, changes only how long callers wait (backend.go).
//
// So that one tenant's trouble is not another's, a silent request counts only against its own credential in its own
// repository. A whole service is blamed for a slow connection, or if a canary is silent too (canary.go).
//
// # Why a circuit keeps evidence, and not a state
//
// Nothing outlives its call, so no timer is there to open or half-open a circuit: each attempt works the state out
// when it asks. And no caller's deadline may convict a place for another: a wait that was cut short at 100 ms proves
// nothing to a caller that has 30 s. So a circuit records how long each unanswered wait was, and each caller judges
// that by its own patience (circuit.go).
package health

package health

// Turn is how far a call has got through its other places, and so how much this one matters to it.
type Turn int

const (
	// FirstChoice is a mirror's turn in the rules' order, if the call has another mirror.
	FirstChoice Turn = iota + 1
	// AfterMirrors follows all other mirrors, and precedes the source. The source, and a mirror that is the only
	// one, have it as their first turn.
	AfterMirrors
	// LastResort follows every other place, the source too.
	LastResort
	// Retry follows the call's own transient failure at this place.
	Retry
)

// situation is all that a circuit's decision depends on.
type situation struct {
	state state
	turn  Turn
	// shortProbeDue allows a probe that is hedged, and cancelled as soon as another place answers.
	shortProbeDue bool
	// fullProbeDue allows one that waits for as long as the caller can. Only that sees a slow recovery.
	fullProbeDue bool
	// onlyOthersHung says that all the evidence is about one tag or digest, and that this attempt is for another.
	onlyOthersHung bool
}

// decision is what a circuit says to an attempt.
type decision int

const (
	ask decision = iota
	// askAsProbe makes it the one attempt that finds out whether the circuit can close.
	askAsProbe
	// askBriefly gives its requests only a short timeout.
	askBriefly
	// postponeBehindMirrors and postponeToLast have the call come back at [AfterMirrors] and at [LastResort].
	postponeBehindMirrors
	postponeToLast
	// skip fails it at once, with the circuit's cause.
	skip
)

// decide follows this table, in which the first row that fits counts.
//
//	state     if                   FirstChoice      AfterMirrors   LastResort   Retry
//	closed                         ask              ask            ask          ask
//	any       short probe is due   probe            probe          probe        ask
//	suspect                        behind mirrors   ask            ask          ask
//	open      full probe is due    to last          to last        probe        ask
//	open      only others hung     to last          to last        briefly      ask
//	open                           skip             skip           skip         ask
//
// No circuit stops a retry, since the failure that it follows may be what opened one.
func decide(s situation) decision {
	switch {
	case s.state == closed, s.turn == Retry:
		return ask
	case s.shortProbeDue:
		return askAsProbe
	case s.state == suspect && s.turn == FirstChoice:
		return postponeBehindMirrors
	case s.state == suspect:
		return ask
	case !s.fullProbeDue && !s.onlyOthersHung:
		return skip
	case s.turn != LastResort:
		return postponeToLast
	case s.fullProbeDue:
		return askAsProbe
	}
	return askBriefly
}

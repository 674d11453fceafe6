package health

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestDecide(t *testing.T) {
	for _, test := range []struct {
		name string
		situation
		// want has the decision for FirstChoice, AfterMirrors, LastResort and Retry.
		want [4]decision
	}{
		{"a closed circuit is always asked", situation{state: closed, shortProbeDue: true, fullProbeDue: true}, [4]decision{ask, ask, ask, ask}},
		{"a suspect one waits for the other mirrors", situation{state: suspect, fullProbeDue: true}, [4]decision{postponeBehindMirrors, ask, ask, ask}},
		{"a suspect one is probed in its usual turn", situation{state: suspect, shortProbeDue: true}, [4]decision{askAsProbe, askAsProbe, askAsProbe, ask}},
		{"an open one stops all but a retry", situation{state: open}, [4]decision{skip, skip, skip, ask}},
		{"an open one is probed in its usual turn", situation{state: open, shortProbeDue: true, fullProbeDue: true}, [4]decision{askAsProbe, askAsProbe, askAsProbe, ask}},
		{"a full probe is a last resort", situation{state: open, fullProbeDue: true}, [4]decision{postponeToLast, postponeToLast, askAsProbe, ask}},
		{"another image gets a brief try as a last resort", situation{state: open, onlyOthersHung: true}, [4]decision{postponeToLast, postponeToLast, askBriefly, ask}},
		{"a full probe outranks a brief try", situation{state: open, fullProbeDue: true, onlyOthersHung: true}, [4]decision{postponeToLast, postponeToLast, askAsProbe, ask}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var got [4]decision
			for i, turn := range []Turn{FirstChoice, AfterMirrors, LastResort, Retry} {
				test.turn = turn
				got[i] = decide(test.situation)
			}
			NewWithT(t).Expect(got).To(Equal(test.want))
		})
	}
}

func TestOnlyAMirrorThatWasFailingIsHedgedWithTheSource(t *testing.T) {
	for status, want := range map[Status][2]bool{
		{}:                               {false, false},
		{WasFailing: true}:               {false, false},
		{Silent: true}:                   {true, false},
		{Silent: true, WasFailing: true}: {true, true},
	} {
		NewWithT(t).Expect([2]bool{status.AllowsHedge(true), status.AllowsHedge(false)}).To(Equal(want), "%+v", status)
	}
}

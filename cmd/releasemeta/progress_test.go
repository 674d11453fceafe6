package main

import (
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestProgressSaysWhatACheckWaitsFor(t *testing.T) {
	g := NewWithT(t)
	var terminal strings.Builder
	drawn := func() string {
		defer terminal.Reset()
		return terminal.String()
	}
	bar := &progress{terminal: &terminal, description: "Checking"}

	bar.wait("mirror.example", errors.New("503 \x1b[2J"))
	g.Expect(drawn()).To(And(ContainSubstring("Waiting for mirror.example: 503"), Not(ContainSubstring("\x1b[2J"))), "even before there is a total")
	bar.set(3, 10)
	g.Expect(drawn()).NotTo(ContainSubstring("Checking"))
	bar.wait("", nil)
	g.Expect(drawn()).To(And(ContainSubstring("Checking"), ContainSubstring("3/10"), Not(ContainSubstring("Waiting"))))
}

package main

import (
	"io"
	"os"
	"testing"

	. "github.com/onsi/gomega"
)

// The digest depends on the machine's architecture, so this cannot be an Example.
func TestPrintsAPinnedName(t *testing.T) {
	g := NewWithT(t)
	printed, writer, err := os.Pipe()
	g.Expect(err).To(Succeed())
	stdout := os.Stdout
	os.Stdout = writer
	main()
	os.Stdout = stdout
	g.Expect(writer.Close()).To(Succeed())
	g.Expect(io.ReadAll(printed)).To(MatchRegexp(`^quay\.io/ocp/release@sha256:[0-9a-f]{64}\n$`))
}

package main

import (
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestEveryCommandThatItPrintsSucceeds(t *testing.T) {
	g, dir := NewWithT(t), filepath.Join(t.TempDir(), "my site")
	printed, stdout := io.Pipe()
	stopped := make(chan error, 1)
	go func() { stopped <- errors.Join(run(t.Context(), dir, stdout), stdout.Close()) }()
	t.Cleanup(func() { g.Expect(<-stopped).To(Succeed()) })
	text := make([]byte, 4096)
	n, err := printed.Read(text)
	g.Expect(err).To(Succeed())

	commands := regexp.MustCompile(`(?m)^  .*`).FindAllString(string(text[:n]), -1)
	shell := exec.CommandContext(t.Context(), "sh", "-ec", strings.Join(commands, "\n")) //nolint:gosec // Those commands are what is tested.
	shell.Dir = "../.."
	output, err := shell.CombinedOutput()
	g.Expect(string(output)).To(And(HavePrefix("Ready for 4.18.3"), HaveSuffix("3 of 3 bundles whole, in 2 packages\n")))
	g.Expect(err).To(Succeed())
	g.Expect(run(t.Context(), filepath.Dir(dir), io.Discard)).To(MatchError(HaveSuffix("is not empty")))
}

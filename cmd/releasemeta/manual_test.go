package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// TestMain lets the test binary stand in for the CLI, when a shell runs it by that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "releasemeta" {
		main()
	}
	m.Run()
}

// consoleBlock matches a block of commands and output, and the comment before it that names a fault.
var consoleBlock = regexp.MustCompile("(?s)(?:<!-- fault: ([^>]*) -->\n)?```console\n(.*?)```")

func TestEachCommandGivesWhatTheManualShows(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the manual shows what linux/amd64 prints")
	}
	blocks := 0
	for _, page := range append(must(filepath.Glob("../../docs/*.md")), "../../README.md") {
		text := strings.ReplaceAll(string(must(os.ReadFile(page))), "\r\n", "\n")
		for _, block := range consoleBlock.FindAllStringSubmatch(text, -1) {
			blocks++
			t.Run(filepath.Base(page), func(t *testing.T) {
				t.Parallel()
				newManualSite(t, block[1]).runBlock(t, block[2])
			})
		}
	}
	NewWithT(t).Expect(blocks).To(BeNumerically(">", 0))
}

// runBlock runs each "$ " line in a shell. A command must succeed, unless the next one shows its status.
func (s *manualSite) runBlock(t *testing.T, block string) {
	g, status := NewWithT(t), 0
	for _, step := range strings.Split("\n"+strings.ReplaceAll(block, "\\\n", ""), "\n$ ")[1:] {
		command, shown, _ := strings.Cut(step, "\n")
		if command != "echo $?" {
			g.Expect(status).To(BeZero(), "the status before %s", command)
		}
		shell := exec.CommandContext(t.Context(), "sh", "-c", fmt.Sprintf("(exit %d); %s", status, command)) //nolint:gosec // The manual's commands are what is tested.
		shell.Dir, shell.Env = s.dir, s.env
		output, err := shell.CombinedOutput()
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			g.Expect(err).To(Succeed())
		}
		status = shell.ProcessState.ExitCode()
		if !patternOf(shown).MatchString(squeeze(string(output))) {
			t.Errorf("$ %s\n%s\nbut the manual shows\n%s", command, output, shown)
		}
	}
	g.Expect(status).To(BeZero(), "the last status")
}

// patternOf lets "…" stand for the rest of a word or, on a line by itself, for some lines.
func patternOf(shown string) *regexp.Regexp {
	lines := strings.Split(regexp.QuoteMeta(squeeze(shown)), "\n")
	for i, line := range lines {
		lines[i] = strings.ReplaceAll(line, "…", `\S+`)
		if line == "…" {
			lines[i] = "(?s:.+)"
		}
	}
	return regexp.MustCompile("^" + strings.Join(lines, "\n") + "$")
}

// squeeze drops the padding of columns, which moves when the manual shortens a digest.
func squeeze(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		lines[i] = strings.Join(strings.Fields(line), " ")
	}
	return strings.Join(lines, "\n")
}

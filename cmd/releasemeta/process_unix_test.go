//go:build unix

package main

import (
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
)

// hung only keeps a program that never ends from holding up the other tests.
const hung = 30 * time.Second

// program returns the CLI as a process of its own, which a shell starts after it has run setUp.
func (s *site) program(t *testing.T, setUp string, args ...string) *exec.Cmd {
	g, link := NewWithT(t), filepath.Join(t.TempDir(), "releasemeta")
	self, err := os.Executable()
	g.Expect(err).To(Succeed())
	g.Expect(os.Symlink(self, link)).To(Succeed())
	ctx, cancel := context.WithTimeout(t.Context(), hung)
	t.Cleanup(cancel)
	flags := []string{"--mirrors", s.rules, "--mirror-tags", "--ca-file", s.ca, "-a", s.secret, "--platform", "arm64"}
	return exec.CommandContext(ctx, "sh", slices.Concat([]string{"-c", setUp + "\n" + `exec "$@"`, "sh", link}, args, flags)...) //nolint:gosec // The test's own arguments.
}

func expectToEnd(g Gomega, program *exec.Cmd, by os.Signal) {
	g.Expect(program.Process.Signal(by)).To(Succeed())
	g.Expect(program.Wait()).To(MatchError("exit status 1"))
}

func newFIFO(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pipe")
	NewWithT(t).Expect(syscall.Mkfifo(path, 0o600)).To(Succeed())
	return path
}

// awaitReader returns the writing end of a FIFO, once a program has opened the other.
func awaitReader(t *testing.T, fifo string) (writer *os.File) {
	NewWithT(t).Eventually(func() (err error) {
		writer, err = os.OpenFile(fifo, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return err
	}, hung).Should(Succeed())
	t.Cleanup(func() { writer.Close() })
	return writer
}

func newPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	NewWithT(t).Expect(err).To(Succeed())
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return reader, writer
}

func TestASignalEndsAProgramThatWaitsForAPipe(t *testing.T) {
	s := newSite(t)
	for name, test := range map[string]struct {
		signal os.Signal
		args   []string
	}{
		"SIGINT ends the wait for a pull secret": {syscall.SIGINT, []string{"digest", tagged, "-a"}},
		"SIGTERM ends the wait for images":       {syscall.SIGTERM, []string{"check", "--images"}},
		"SIGTERM ends the wait for rules":        {syscall.SIGTERM, []string{"digest", tagged, "--mirrors"}},
		"SIGINT ends the wait for a key":         {syscall.SIGINT, []string{"verify", tagged, "--key"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, fifo := NewWithT(t), newFIFO(t)
			program := s.program(t, "", append(test.args, fifo)...)
			g.Expect(program.Start()).To(Succeed())
			awaitReader(t, fifo)
			expectToEnd(g, program, test.signal)
		})
	}

	s.AddImage(s.mirrored+":large", fake.Image{Platform: "arm64", Files: map[string]string{"file": strings.Repeat("x", 2<<20)}})
	t.Run("SIGTERM ends the wait for a full pipe that takes errors too", func(t *testing.T) {
		t.Parallel()
		g, program := NewWithT(t), s.program(t, "", "extract", source+":large", "file")
		reader, writer := newPipe(t)
		program.Stdout, program.Stderr = writer, writer
		g.Expect(program.Start()).To(Succeed())
		g.Expect(io.ReadAll(io.LimitReader(reader, 1))).To(BeEquivalentTo("x"))
		expectToEnd(g, program, syscall.SIGTERM)
	})
}

func TestASignalLeavesNoTemporaryFile(t *testing.T) {
	// If the tests run under nohup, this keeps their programs from inheriting that.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)

	s := newSite(t)
	s.AddRelease(source+":tools", fake.Release{
		Version: "4.18.4", Platform: "arm64", ComponentRepository: source + "/parts",
		ComponentImages: map[string]fake.Image{"cli-artifacts": {Files: map[string]string{"usr/share/openshift/mac/oc": "program"}}},
	})
	s.AddImage(source+"/parts:files", fake.Image{Platform: "arm64", Files: map[string]string{"file": "content"}})
	s.Copy(source, s.mirrored)
	s.Copy(source+"/parts", s.mirrored+"/parts")
	isLayer := map[string]bool{}
	for _, tag := range []string{"files", "4.18.4-cli-artifacts"} {
		manifest, err := s.Client().GetManifest(t.Context(), source+"/parts:"+tag, nil)
		NewWithT(t).Expect(err).To(Succeed())
		for _, layer := range manifest.Layers {
			isLayer[string(layer.Digest)] = true
		}
	}
	s.Fail(s.mirrored+"/parts", fake.Hang().When(func(r fake.Request) bool { return isLayer[r.Name] }))

	command := []string{"release", "extract", source + ":tools", "--command", "oc", "--command-os", "mac"}
	files := []string{"extract", source + "/parts:files", "file", "-v"}
	for name, test := range map[string]struct {
		signal   os.Signal
		args     []string
		breakLog func(reader, writer *os.File)
	}{
		"SIGHUP stops the download of a program": {syscall.SIGHUP, command, nil},
		"SIGHUP stops the download of files":     {syscall.SIGHUP, files, nil},
		"the log's reader has ended first":       {syscall.SIGINT, files, func(reader, _ *os.File) { reader.Close() }},
		"the log's pipe is full": {syscall.SIGTERM, files, func(reader, writer *os.File) {
			go writer.Write(make([]byte, 4<<20)) //nolint:errcheck // It fails when the test closes the pipe.
			_, _ = io.CopyN(io.Discard, reader, 1<<20)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g, dir := NewWithT(t), t.TempDir()
			program := s.program(t, "", append(test.args, "--to", dir)...)
			reader, writer := newPipe(t)
			program.Stderr = writer
			g.Expect(program.Start()).To(Succeed())
			g.Eventually(os.ReadDir, hung).WithArguments(dir).ShouldNot(BeEmpty())
			if test.breakLog != nil {
				test.breakLog(reader, writer)
			}
			g.Expect(program.Process.Signal(test.signal)).To(Succeed())
			g.Expect(program.Wait()).To(MatchError(MatchRegexp("exit status 1|broken pipe")))
			g.Expect(os.ReadDir(dir)).To(BeEmpty())
		})
	}
}

func TestNohupKeepsAProgramRunning(t *testing.T) {
	g, s, fifo := NewWithT(t), newSite(t), newFIFO(t)
	program := s.program(t, "trap '' HUP", "digest", tagged, "-a", fifo)
	g.Expect(program.Start()).To(Succeed())
	secret := awaitReader(t, fifo)
	g.Expect(program.Process.Signal(syscall.SIGHUP)).To(Succeed())
	g.Expect(secret.WriteString("{}")).To(Equal(2))
	g.Expect(secret.Close()).To(Succeed())
	g.Expect(program.Wait()).To(Succeed())
}

func TestWritingTheRepairList(t *testing.T) {
	const old, fullDisk = "the old list\n", "ulimit -f 0"
	s := newSite(t)
	line := source + ":absent=" + s.mirrored + ":absent\n"
	for name, test := range map[string]struct {
		// setUp and look are shell commands, in a directory where the file "list" has the old list.
		setUp, path string
		status      int
		look, want  string
	}{
		"a full disk leaves the old list":               {fullDisk, "list", exitUsage, "ls -A; cat list", "list\n" + old},
		"a full disk leaves no new list":                {fullDisk, "new", exitUsage, "ls -A", "list\n"},
		"a full disk leaves the old list behind a link": {"ln -s list link; " + fullDisk, "link", exitUsage, "cat list", old},
		"a private list stays private":                  {"chmod 600 list", "list", exitNegative, "ls -l list | cut -c-10; cat list", "-rw-------\n" + line},
		"a link is followed out of its directory":       {"mkdir d; ln -s ../list d/link", "d/link", exitNegative, "cat list", line},
		"a link to no file yet is followed":             {"ln -s new link", "link", exitNegative, "cat new", line},
		"a directory need not be writable":              {"chmod 500 .", "list", exitNegative, "chmod 700 .; cat list", line},
		"a pipe is written to":                          {"mkfifo pipe; cat pipe >list &", "pipe", exitNegative, "test -p pipe && cat list", line},
		"a file that takes the report is not replaced":  {"exec >>list", "/dev/stdout", exitNegative, "grep -c 'oc image mirror' list", "1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			g, dir := NewWithT(t), t.TempDir()
			g.Expect(os.WriteFile(filepath.Join(dir, "list"), []byte(old), 0o600)).To(Succeed())
			program := s.program(t, test.setUp, "check", source+":absent", "--repair-list", test.path)
			program.Dir = dir
			output, _ := program.CombinedOutput()
			g.Expect(program.ProcessState.ExitCode()).To(Equal(test.status), "%s", output)
			look := exec.CommandContext(t.Context(), "sh", "-c", test.look) //nolint:gosec // The test's own command.
			look.Dir = dir
			g.Expect(look.Output()).To(BeEquivalentTo(test.want))
		})
	}
}

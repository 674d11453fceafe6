package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"
)

// gracePeriod is how long a command has to end by itself after a signal.
const gracePeriod = time.Second

// temporaryFiles is locked for reading while there are any, and for writing by a forced exit.
var temporaryFiles sync.RWMutex

// runUntilSignal runs a command, and returns its exit status. A signal cancels the command's context. No context
// interrupts a read from a pipe or a write to one, so a command that outlasts the grace period is abandoned.
func runUntilSignal(command func(ctx context.Context, stderr io.Writer) int) int {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // Catching it would undo nohup.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	interruptible := &interruptibleFile{ctx: ctx, file: os.Stderr}
	var stderr io.Writer = interruptible
	if isTerminal(os.Stderr) {
		stderr = os.Stderr // The progress bar needs the file itself, to learn its width.
	}
	if status, ended := await(ctx, func() int { return command(ctx, stderr) }); ended {
		return status
	}
	stop() // If even the removal of temporary files hangs, another signal kills the program.
	temporaryFiles.Lock()
	fmt.Fprintln(interruptible, "releasemeta:", context.Cause(ctx))
	return exitFailed
}

// await returns the result of work, unless that is still running a grace period after ctx is done.
func await[T any](ctx context.Context, work func() T) (result T, ended bool) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
		return result, true
	case <-ctx.Done():
	}
	select {
	case result = <-done:
		return result, true
	case <-time.After(gracePeriod):
		return result, false
	}
}

// holdExit keeps the program alive until release is called, so that work can remove its temporary files. That work
// must end when the command's context does, and must not write to standard output.
func holdExit() (release func()) {
	temporaryFiles.RLock()
	// Otherwise a line of the log would kill the program, if its reader has gone.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	return func() {
		signal.Stop(brokenPipes)
		temporaryFiles.RUnlock()
	}
}

// interruptibleFile gives up on a file that blocks after a signal, so that a full pipe cannot keep a command from
// cleaning up.
type interruptibleFile struct {
	ctx  context.Context
	file *os.File

	mu        sync.Mutex
	abandoned bool
}

func (f *interruptibleFile) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.abandoned {
		return 0, f.ctx.Err()
	}
	type written struct {
		n   int
		err error
	}
	own := slices.Clone(p) // The write may outlast this call.
	result, ended := await(f.ctx, func() written {
		n, err := f.file.Write(own)
		return written{n, err}
	})
	if !ended {
		f.abandoned = true
		return 0, f.ctx.Err()
	}
	return result.n, result.err
}

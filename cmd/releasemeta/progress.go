package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress is a bar on standard error. It is drawn only on a terminal that has nothing else on it.
type progress struct {
	terminal *os.File
	options  []progressbar.Option
	bar      *progressbar.ProgressBar
}

func (a *app) newProgress(description string, inBytes bool) *progress {
	terminal, ok := a.stderr.(*os.File)
	if !ok || a.flags.verbose || !term.IsTerminal(int(terminal.Fd())) {
		return &progress{}
	}
	return &progress{terminal: terminal, options: []progressbar.Option{
		progressbar.OptionSetWriter(terminal), progressbar.OptionSetDescription(description), progressbar.OptionShowBytes(inBytes),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(50 * time.Millisecond), progressbar.OptionClearOnFinish(),
	}}
}

func (p *progress) set(done, total int64) {
	if p.terminal == nil {
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions64(total, p.options...)
	}
	_ = p.bar.Set64(done) // A bar that cannot be drawn is no reason to stop.
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

package main

import (
	"time"

	"github.com/schollz/progressbar/v3"
)

// progress is a bar on standard error. It is drawn only on a terminal, and not with --verbose, whose log would
// break it up.
type progress struct {
	// options is nil if it is not drawn.
	options []progressbar.Option
	bar     *progressbar.ProgressBar
}

func (a *app) newProgress(description string, inBytes bool) *progress {
	if a.flags.verbose || !isTerminal(a.stderr) {
		return &progress{}
	}
	return &progress{options: []progressbar.Option{
		progressbar.OptionSetWriter(a.stderr), progressbar.OptionSetDescription(description), progressbar.OptionShowBytes(inBytes),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(50 * time.Millisecond), progressbar.OptionClearOnFinish(),
	}}
}

func (p *progress) set(done, total int64) {
	if p.options == nil || total <= 0 {
		return
	}
	if p.bar == nil || p.bar.GetMax64() != total { // A bar that has been full is never drawn again.
		p.bar = progressbar.NewOptions64(total, p.options...)
	}
	_ = p.bar.Set64(done) // A bar that cannot be drawn is no reason to stop.
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

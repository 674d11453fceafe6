package main

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// progress is a bar on standard error. It is drawn only on a terminal, and not with --verbose, whose log would
// break it up.
type progress struct {
	// terminal is nil if nothing is drawn.
	terminal    io.Writer
	description string
	inBytes     bool

	bar         *progressbar.ProgressBar
	done, total int64
	// waitingFor is drawn in place of the description, unless it is empty.
	waitingFor string
}

func (a *app) newProgress(description string, inBytes bool) *progress {
	if a.flags.verbose || !isTerminal(a.stderr) {
		return &progress{}
	}
	return &progress{terminal: a.stderr, description: description, inBytes: inBytes}
}

func (p *progress) set(done, total int64) {
	if p.terminal == nil || total <= 0 {
		return
	}
	if p.total != total { // A bar that has been full is never drawn again.
		p.clear()
	}
	p.done, p.total = done, total
	p.draw()
}

// wait says which registry is holding things up and why, or with no cause that none is.
func (p *progress) wait(registry string, cause error) {
	if p.terminal == nil {
		return
	}
	p.clear() // A new bar is drawn at once, however lately the last one was.
	p.waitingFor = ""
	if cause != nil {
		p.waitingFor = "Waiting for " + printable.Short(registry) + ": " + printable.Text(cause.Error())
	}
	p.draw()
}

func (p *progress) draw() {
	switch {
	case p.bar != nil:
	case p.waitingFor != "":
		// The cause leaves no room for a bar, and there may be no total yet.
		p.bar = p.newBar(-1, progressbar.OptionSetDescription(p.waitingFor), progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetElapsedTime(false))
	case p.total > 0:
		p.bar = p.newBar(p.total, progressbar.OptionSetDescription(p.description), progressbar.OptionShowBytes(p.inBytes), progressbar.OptionShowCount())
	default:
		return
	}
	_ = p.bar.Set64(p.done) // A bar that cannot be drawn is no reason to stop.
}

func (p *progress) newBar(total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	options = append(options, progressbar.OptionSetWriter(p.terminal), progressbar.OptionThrottle(50*time.Millisecond), progressbar.OptionClearOnFinish())
	return progressbar.NewOptions64(total, options...)
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

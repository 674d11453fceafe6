package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

type checkJSON struct {
	Status       release.Status `json:"status"`
	Version      string         `json:"version"`
	Release      imageJSON      `json:"release"`
	Components   []imageJSON    `json:"components"`
	PayloadError string         `json:"payloadError,omitempty"`
}

type imageJSON struct {
	Name     string         `json:"name,omitempty"`
	Image    string         `json:"image"`
	Status   release.Status `json:"status"`
	Location string         `json:"location,omitempty"`
	Problems []problemJSON  `json:"problems"`
}

type problemJSON struct {
	Location string `json:"location,omitempty"`
	Part     string `json:"part"`
	Missing  bool   `json:"missing"`
	Reason   string `json:"reason"`
	Error    string `json:"error"`
}

func (a *app) checkCommand() *cobra.Command {
	return a.leaf(&cobra.Command{
		Use:   "check REF",
		Short: "Check that the mirrors hold a release and all of its components",
		Long: `Check that for the release and each of its components, one mirror holds every manifest
and blob, for every architecture or for those of --platform. The source does not count.
Without mirror rules, images are checked where they are named.

Exit status: 0 all is there, 3 something is missing, 1 it could not tell.`,
		Example: `  releasemeta release check quay.io/openshift-release-dev/ocp-release:4.18.3-multi --mirrors cluster-resources/
  releasemeta release check mirror.lab:5000/ocp/release:4.18.3-multi --mirrors idms.yaml --platform amd64,arm64`,
	}, a.check)
}

func (a *app) check(ctx context.Context, args []string) error {
	if len(a.flags.mirrors)+len(a.flags.registryOverrides) > 0 && a.rules.Empty() {
		return badInput("--mirrors and --registry-overrides: with no rules, the source would pass for the mirror")
	}
	progress, clearBar := a.progressBar()
	found, err := release.Check(ctx, a.client, a.rules, args[0], a.pullSecret, release.CheckOptions{Platforms: a.platforms, Progress: progress})
	clearBar()
	if found == nil {
		return err
	}
	if err != nil {
		a.warn("the check was cut short: " + describeError(err))
	}

	if a.wantsJSON() {
		err = printJSON(a.stdout, checkToJSON(found))
	} else {
		err = describeCheck(found).print(a.stdout)
	}
	switch status := found.Status(); {
	case err != nil, status == release.Present:
		return err
	case status == release.Missing:
		return reported{exitMissing}
	}
	return reported{exitFailed}
}

// progressBar returns nil for progress unless standard error is a terminal with nothing else on it.
func (a *app) progressBar() (progress func(done, total int), clearBar func()) {
	terminal, ok := a.stderr.(*os.File)
	if !ok || a.flags.verbose || !term.IsTerminal(int(terminal.Fd())) {
		return nil, func() {}
	}
	var bar *progressbar.ProgressBar
	progress = func(done, total int) {
		if bar == nil {
			bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(terminal), progressbar.OptionSetDescription("Checking"),
				progressbar.OptionShowCount(), progressbar.OptionThrottle(50*time.Millisecond), progressbar.OptionClearOnFinish())
		}
		_ = bar.Set(done) // A bar that cannot be drawn is no reason to stop.
	}
	return progress, func() {
		if bar != nil {
			_ = bar.Clear()
		}
	}
}

func checkToJSON(found *release.Report) checkJSON {
	convert := func(image release.ImageReport) imageJSON {
		out := imageJSON{image.Name, image.Image, image.Status, image.Location.String(), []problemJSON{}}
		for _, p := range image.Problems {
			out.Problems = append(out.Problems, problemJSON{p.Location.String(), p.Part, p.Missing(), metadata.Reason(p.Err), describeCause(p.Err)})
		}
		return out
	}
	out := checkJSON{Status: found.Status(), Version: found.Version, Release: convert(found.Release), Components: []imageJSON{}}
	for _, component := range found.Components {
		out.Components = append(out.Components, convert(component))
	}
	if found.PayloadErr != nil {
		out.PayloadError = describeError(found.PayloadErr)
	}
	return out
}

func describeCheck(found *release.Report) *report {
	var out report
	counts := map[release.Status]int{}
	for _, image := range append([]release.ImageReport{found.Release}, found.Components...) {
		if counts[image.Status]++; image.Status == release.Present {
			continue
		}
		out.row(fmt.Sprintf("%s: %s (%s)", image.Status, cmp.Or(image.Name, "the release"), image.Image))
		for _, p := range image.Problems {
			if p.Location == (metadata.Reference{}) {
				out.row("  " + describeCause(p.Err))
			} else {
				out.row(fmt.Sprintf("  %s at %s: %s", p.Part, p.Location, describeCause(p.Err)))
			}
		}
	}
	if found.PayloadErr != nil {
		out.row("The list of components may be incomplete: " + withoutHint(found.PayloadErr))
	}
	out.row(fmt.Sprintf("%s: %d of %d images present, %d missing, %d unknown", cmp.Or(found.Version, found.Release.Image),
		counts[release.Present], 1+len(found.Components), counts[release.Missing], counts[release.Unknown]))
	return &out
}

// describeCause leaves out the names that a problem shows anyway.
func describeCause(err error) string {
	lookup, ok := errors.AsType[*metadata.Error](err)
	if !ok {
		return describeError(err)
	}
	if len(lookup.Attempts) == 1 && errors.Is(lookup.Attempts[0].Err, lookup.Err) {
		return describeError(lookup.Attempts[0].Err)
	}
	nameless := *lookup
	nameless.Ref = ""
	return describeError(&nameless)
}

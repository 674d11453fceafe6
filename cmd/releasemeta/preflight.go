package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/preflight"
	"github.com/releasemeta/releasemeta/signature"
)

type preflightJSON struct {
	Status   preflight.Status `json:"status"`
	Path     []stepJSON       `json:"path"`
	Checked  []checkedJSON    `json:"checked"`
	Findings []findingJSON    `json:"findings"`
	Steps    []actionJSON     `json:"steps"`
}

type checkedJSON struct {
	Topic    preflight.Topic    `json:"topic"`
	Severity preflight.Severity `json:"severity,omitempty"`
	Text     string             `json:"message"`
}

type findingJSON struct {
	Topic    preflight.Topic    `json:"topic"`
	Severity preflight.Severity `json:"severity"`
	Subject  string             `json:"subject"`
	Message  string             `json:"message"`
	Advice   string             `json:"advice"`
}

type actionJSON struct {
	Text    string `json:"message"`
	Command string `json:"command,omitempty"`
}

func (a *app) preflightCommand() *cobra.Command {
	var graph graphFlags
	var keyFiles []string
	var deep bool
	command := &cobra.Command{
		Use:   "preflight TO",
		Short: "Say whether a cluster's upgrade, or its installation, will work",
		Long: `Say whether a cluster can be updated to the version TO: that there is a path, that its releases are
whole and signed, and what becomes of its operators. With --from it judges what a drive brings,
and with an install-config.yaml an installation.

Exit status: 0 ready, 3 blocked, 1 it could not tell.`,
		Example: `  releasemeta preflight 4.18.3 --cluster cluster.yaml --apply cluster-resources/
  releasemeta preflight 4.18.3 --cluster must-gather/ --from /media/drive
  releasemeta preflight 4.18.3 --cluster install-config.yaml`,
	}
	command.Flags().StringArrayVar(&a.flags.applied, "apply", nil, "judge the cluster as it will be once this `FILE|DIR` of objects is applied (repeatable)")
	command.Flags().StringArrayVar(&keyFiles, "key", nil, "`FILE` with the OpenPGP keys that the cluster trusts for releases (repeatable; default: Red Hat's)")
	a.addDepthFlags(command, &deep)
	graph.addTo(command)
	return a.leaf(command, func(ctx context.Context, args []string) error {
		if len(a.flags.clusters) == 0 {
			return badInput("preflight needs the cluster's objects, in --cluster")
		}
		options, err := a.graphOptions(ctx, graph, args[0])
		if err != nil {
			return err
		}
		if len(keyFiles) > 0 {
			if options.Keys, err = signature.LoadKeys(keyFiles...); err != nil {
				return badInput("--key: %w", err)
			}
		}
		bar := a.newProgress("Checking", false)
		options.Cluster, options.Apply, options.Deep, options.Concurrency = a.clusterNow, a.applied, deep, int(a.flags.concurrency)
		options.Waiting, options.Progress = bar.wait, func(done, total int) { bar.set(int64(done), int64(total)) }
		found, err := preflight.Check(ctx, a.images, args[0], options)
		bar.clear()
		if errors.Is(err, preflight.ErrNoCluster) {
			return badInput("--cluster: %w", err)
		} else if err != nil {
			return err
		}
		return a.printPreflight(args[0], found)
	}, takesPlatforms, reportsCluster)
}

func (a *app) printPreflight(version string, found *preflight.Report) error {
	if len(found.Steps) > 0 {
		found.Steps = append(a.firstSteps(), found.Steps...)
	}
	out := preflightJSON{found.Status(), pathToJSON(found.Path), []checkedJSON{}, []findingJSON{}, []actionJSON{}}
	for _, s := range found.Checked {
		out.Checked = append(out.Checked, checkedJSON(s))
	}
	for _, f := range found.Findings {
		out.Findings = append(out.Findings, findingJSON(f))
	}
	for _, s := range found.Steps {
		out.Steps = append(out.Steps, actionJSON(s))
	}
	exits := map[preflight.Status]error{preflight.Blocked: reported{exitNegative}, preflight.Unknown: reported{exitFailed}}
	return cmp.Or(printResult(a, out, describePreflight(version, found)), exits[found.Status()])
}

// firstSteps are those that come from the flags.
func (a *app) firstSteps() (steps []preflight.Step) {
	if a.disk != nil {
		steps = append(steps, preflight.Step{Text: "Push the drive, and run this again with --apply for the cluster-resources that the push writes."})
	}
	if len(a.flags.applied) > 0 {
		command := "oc apply"
		for _, path := range a.flags.applied {
			command += " -f " + printable.ShellWord(path)
		}
		steps = append(steps, preflight.Step{Text: "Apply the objects, and wait until the nodes have them:", Command: command})
	}
	return steps
}

// describePreflight shows all that blocks, and as many warnings as fit on the screen.
func describePreflight(version string, found *preflight.Report) *report {
	var out report
	out.row(map[preflight.Status]string{preflight.Ready: "Ready for ", preflight.Blocked: "Blocked from ", preflight.Unknown: "Not known to be ready for "}[found.Status()] + version)
	out.row()
	for _, s := range found.Checked {
		out.row("  "+cmp.Or(string(s.Severity), "ok"), string(s.Topic), s.Text)
	}
	if len(found.Findings) > 0 {
		out.row()
	}
	warnings := 0
	for i, f := range found.Findings {
		if f.Severity == preflight.Warning {
			warnings++
		}
		if rest := len(found.Findings) - i; warnings > maxListRows && rest > 1 {
			out.row(fmt.Sprintf("and %d more warnings, which -o json lists", rest))
			break
		}
		out.row(fmt.Sprintf("%s: %s: %s", f.Severity, f.Subject, f.Message))
		if f.Advice != "" {
			out.row("  " + f.Advice)
		}
	}
	if len(found.Steps) > 0 {
		out.section(map[bool]string{true: "Steps", false: "Steps, once that is mended"}[found.Status() == preflight.Ready])
	}
	for i, step := range found.Steps {
		out.row(fmt.Sprintf("  %d. %s", i+1, step.Text))
		if step.Command != "" {
			out.row("     " + step.Command)
		}
	}
	return &out
}

// Command releasemeta tells what a release image is and where to get it, following a site's mirror
// rules. Run it with --help for its commands.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func main() {
	os.Exit(runUntilSignal(func(ctx context.Context, stderr io.Writer) int {
		return run(ctx, os.Args[1:], os.Stdout, stderr)
	}))
}

// run returns the exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdin: os.Stdin, stdout: stdout, stderr: stderr, versions: map[string]string{}}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitSuccess
	}
	if text := describeError(err); text != "" {
		fmt.Fprintln(stderr, "releasemeta:", text)
	}
	if !a.started {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", command.CommandPath())
		return exitUsage
	}
	return exitStatus(err)
}

func (a *app) rootCommand() *cobra.Command {
	root := group("releasemeta", "Prove that a mirror or a drive holds a release, and tell what an image is")
	addUnder(root, "Prove an upgrade, a mirror or a drive:", a.preflightCommand(),
		group("release", "Check that all of an OpenShift release is there, or read one",
			a.releaseCheckCommand(), a.infoCommand(), a.listCommand(), a.diffCommand(), a.releaseExtractCommand(), a.bootImagesCommand()),
		group("catalog", "Check that a catalog's operators can be installed, or list them",
			a.catalogCheckCommand(), a.catalogListCommand(), a.catalogImagesCommand()),
		a.imagesCheckCommand(), a.verifyCommand(),
		group("upgrade", "Find a path through the update graph, or print the graph", a.upgradePathCommand(), a.upgradeGraphCommand()))
	addUnder(root, "Look at an image:", a.digestCommand(), a.inspectCommand(), a.mirrorsCommand(), a.tagsCommand(), a.extractCommand())
	root.AddCommand(a.versionCommand())
	root.Long = `releasemeta checks that a mirror or a drive holds all that a cluster will pull, and tells what a
release image is and where to get it. It follows a site's mirror rules as a node does.

Results go to standard output, and all else to standard error.
Exit status: 0 success, 1 the look-up failed, 2 bad usage or a bad input file,
3 something is missing, not verified or blocked, or there is no path.`
	root.Example = `  releasemeta preflight 4.18.3 --cluster cluster.yaml --apply cluster-resources/
  releasemeta release check 4.18.3 --mirrors cluster-resources/ -a pull-secret.json
  releasemeta check --from /media/drive --deep
  releasemeta digest registry.redhat.io/ubi9/ubi:9.5 --mirrors cluster-resources/`
	root.Version = thisBuild().String()
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 100 "))
	root.SilenceErrors, root.SilenceUsage = true, true
	a.flags.addTo(root)
	return root
}

// The help lists the commands in the order in which they are added.
func init() { cobra.EnableCommandSorting = false }

// addUnder adds commands that the help lists under a title.
func addUnder(parent *cobra.Command, title string, commands ...*cobra.Command) {
	parent.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
	}
	parent.AddCommand(commands...)
}

// group returns a command that only holds subcommands. It rejects an unknown subcommand, which Cobra would treat as
// success.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				fmt.Fprintln(command.ErrOrStderr(), command.UsageString())
				return fmt.Errorf("%s needs a command", name)
			}
			if similar := command.SuggestionsFor(args[0]); len(similar) > 0 {
				return fmt.Errorf("unknown command %q: did you mean %q?", args[0], similar[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
	}
	command.AddCommand(commands...)
	return command
}

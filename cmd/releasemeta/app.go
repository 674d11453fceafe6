package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

// app is what every command works with.
type app struct {
	stdout, stderr io.Writer
	flags          flags
	// started says that the command line parsed, so that a later error is not about usage.
	started bool

	rules      *mirror.Set
	pullSecret []byte
	platforms  []ocispec.Platform
	client     *registryclient.Client
}

// leaf gives a command its action, which runs once the common flags have been loaded. The
// command's Use names its arguments.
func (a *app) leaf(command *cobra.Command, action func(ctx context.Context, args []string) error) *cobra.Command {
	names := strings.Fields(command.Use)[1:]
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) != len(names) {
			return fmt.Errorf("%s takes %s, and got %d arguments", command.Name(), strings.Join(names, " and "), len(args))
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		a.started = true
		if err := a.load(args[0]); err != nil {
			return err
		}
		if len(a.platforms) > 1 && command.Name() != "check" {
			return badInput("--platform: %s takes only one", command.Name())
		}
		defer a.client.CloseIdleConnections()
		ctx := command.Context()
		if a.flags.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, a.flags.timeout)
			defer cancel()
		}
		return action(ctx, args)
	}
	return command
}

// load reads the flags' files, for a command about some image.
func (a *app) load(imageRef string) (err error) {
	if a.flags.output != "text" && !a.wantsJSON() {
		return badInput("--output %q: want text or json", a.flags.output)
	}
	if a.flags.timeout < 0 {
		return badInput("--timeout must not be negative")
	}
	if a.platforms, err = a.flags.parsePlatforms(); err != nil {
		return err
	}
	var reader mirror.Reader
	a.rules, err = a.flags.loadRules(&reader)
	for _, warning := range reader.Warnings {
		if !warning.ShortNames || isShortName(imageRef) {
			a.warn(warning.String())
		}
	}
	if err != nil {
		return err
	}
	if len(a.flags.mirrors) > 0 && a.rules.Empty() {
		a.warn("--mirrors holds no rules")
	}
	if a.pullSecret, err = a.flags.loadPullSecret(); err != nil {
		return err
	}
	var logger *slog.Logger
	if a.flags.verbose {
		logger = slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	a.client, err = a.flags.newClient(a.rules, logger)
	return err
}

// isShortName reports whether a reference gets its host by default.
func isShortName(imageRef string) bool {
	ref, err := metadata.ParseReference(imageRef)
	first, _, _ := strings.Cut(imageRef, "/")
	return err == nil && !strings.HasSuffix(first, ref.Registry)
}

// forPlatform returns the option for --platform, if it was given.
func (a *app) forPlatform() []metadata.Option {
	if len(a.platforms) == 0 {
		return nil
	}
	return []metadata.Option{metadata.ForPlatform(a.platforms[0])}
}

func (a *app) wantsJSON() bool { return a.flags.output == "json" }

func (a *app) warn(text string) { fmt.Fprintln(a.stderr, "releasemeta: warning:", text) }

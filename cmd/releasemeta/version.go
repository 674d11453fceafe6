package main

import (
	"cmp"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// build says which source the program was built from. Commit is empty if it was not built in a checkout, and
// Version then names a tag or a commit.
type build struct {
	Version string `json:"version"`
	Commit  string `json:"commit,omitempty"`
}

func thisBuild() build {
	b := build{Version: "(devel)"}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(info.Main.Version, b.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = setting.Value
			}
		}
	}
	return b
}

func (b build) String() string {
	return strings.TrimSuffix(b.Version+", commit "+b.Commit, ", commit ")
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print this program's version and commit", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return printResult(a, thisBuild(), linesOf("releasemeta version "+thisBuild().String()))
		},
	}
}

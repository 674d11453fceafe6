package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// writeRepairList also writes a list that is empty, so that an earlier run's is not used by mistake.
func writeRepairList(path string, copies []release.Copy) error {
	var text strings.Builder
	for _, c := range copies {
		fmt.Fprintf(&text, "%s=%s\n", c.From, c.To)
	}
	return writeNamedFile(path, []byte(text.String()))
}

// checkRepairList refuses the usual mistakes in --repair-list before a check that may take hours.
func (f *flags) checkRepairList(path string, imageLists []string) error {
	switch {
	case path == "":
		return nil
	case path == "-":
		return badInput("--repair-list: want a file, since standard output has the report")
	case len(f.from) > 0:
		return badInput("--repair-list is for a mirror, and cannot be combined with --from")
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return badInput("--repair-list: %w", err)
	}
	list, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // There is no file to overwrite.
	}
	if list.IsDir() {
		return badInput("--repair-list: %s is a directory: want a file", path)
	}
	for _, input := range slices.Concat(imageLists, f.clusters, f.mirrors, f.registryConfigs, f.caFiles) {
		if other, err := os.Stat(input); err == nil && os.SameFile(list, other) {
			return badInput("--repair-list would overwrite %s", input)
		}
	}
	return nil
}

// repairCommand returns the command that mends what a repair list names.
func (f *flags) repairCommand(list string) string {
	command := "oc image mirror -f " + printable.ShellWord(list) + " --keep-manifest-list --force"
	if len(f.registryConfigs) == 1 && isPlainPullSecret(f.registryConfigs[0]) {
		command += " -a " + printable.ShellWord(f.registryConfigs[0])
	}
	// The trust flags are not passed on, since oc would apply them to the source too.
	if len(f.caFiles)+len(f.certsDirs)+len(f.insecureHosts) > 0 {
		command += "   # the system must trust the mirror's CA"
	}
	return command
}

// isPlainPullSecret reports whether a file is a bare pull secret. oc cannot read one that is inside a Secret or an
// install-config.yaml.
func isPlainPullSecret(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, _ := sitefile.Read(path, sitefile.MaxFileSize) // After an error there is nothing that parses.
	unwrapped, err := registryclient.ParsePullSecretFile(data)
	return err == nil && bytes.Equal(unwrapped, data)
}

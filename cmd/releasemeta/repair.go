package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// repairs is what would mend the images that a check found missing.
type repairs struct {
	// sources maps each destination to its source, since oc refuses a list that names a destination twice.
	sources map[string]string
	// corrupt has the parts that must be deleted first.
	corrupt []string
	// uncovered are the images that no mirror rule covers, and sourceless those that were given by a mirror's name.
	uncovered, sourceless []string
}

func planRepairs(found *release.Report) *repairs {
	r := &repairs{sources: map[string]string{}}
	for _, image := range imagesOf(found) {
		if image.Status == release.Missing {
			r.add(image)
		}
	}
	r.corrupt = slices.Compact(slices.Sorted(slices.Values(r.corrupt))) // Images may share a blob.
	return r
}

func (r *repairs) add(image release.ImageReport) {
	source, err := metadata.ParseReference(image.Image)
	// A node stays with a mirror that has a partial copy, so that is the one to mend. Its problems come last.
	problems := image.Problems[:1]
	if last := image.Problems[len(image.Problems)-1]; last.Part != "image" || last.Corrupt() {
		problems = slices.DeleteFunc(slices.Clone(image.Problems), func(p release.Problem) bool {
			return p.Location.Name() != last.Location.Name()
		})
	}
	for _, problem := range problems {
		if problem.Corrupt() {
			r.corrupt = append(r.corrupt, problem.Location.String())
		}
	}
	switch mirror := problems[0].Location; {
	case err != nil || mirror == metadata.Reference{}:
		r.uncovered = append(r.uncovered, labelOf(image))
	case mirror.Name() == source.Name():
		r.sourceless = append(r.sourceless, labelOf(image))
	default:
		for _, problem := range problems {
			from, to := repairOf(source, problem)
			r.sources[to] = from
		}
	}
}

// repairOf returns the source and the destination of the copy that mends a problem. oc needs a distinct tag for
// each destination, so an image named by digest gets repair-HEX. The usual sha256-HEX would overwrite the image's
// list of referrers.
func repairOf(source metadata.Reference, problem release.Problem) (from, to string) {
	const maxHexInTag = 64
	if strings.HasSuffix(problem.Part, "signature") {
		source.Tag, source.Digest = problem.Location.Tag, ""
	}
	tag := source.Tag
	if source.Digest != "" {
		source.Tag, tag = "", "repair-"+source.Digest.Encoded()[:maxHexInTag]
	}
	return source.String(), problem.Location.Name() + ":" + tag
}

// write also writes a list that is empty, so that an earlier run's is not used by mistake.
func (r *repairs) write(path string) error {
	var text strings.Builder
	for _, destination := range slices.Sorted(maps.Keys(r.sources)) {
		fmt.Fprintln(&text, r.sources[destination]+"="+destination)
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
	for _, input := range slices.Concat(imageLists, f.mirrors, f.registryConfigs, f.caFiles) {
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
	data, err := sitefile.Read(path, pullsecret.MaxFileSize)
	if err != nil {
		return false
	}
	unwrapped, err := registryclient.ParsePullSecretFile(data)
	return err == nil && string(unwrapped) == string(data)
}

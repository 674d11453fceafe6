package release

import (
	"cmp"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/release/internal/stamp"
)

// program says which component, and which path in it, has one command for one platform.
type program struct {
	command string
	// platform is os/architecture, or native.
	platform        string
	component, path string
	markers         []stamp.Marker
}

// native is the platform of the release's own images.
const native = ""

// programs returns every program that a release may have. Of two that apply, the first is taken.
func programs() []program {
	const artifacts = "usr/share/openshift/"
	client, installer := []stamp.Marker{stamp.Version}, []stamp.Marker{stamp.Image, stamp.Version, stamp.Architecture}
	all := []program{
		{"oc", native, "cli", "usr/bin/oc", client},
		{"oc", "darwin/amd64", "cli-artifacts", artifacts + "mac/oc", client},
		{"oc", "darwin/arm64", "cli-artifacts", artifacts + "mac_arm64/oc", client},
		{"oc", "windows/amd64", "cli-artifacts", artifacts + "windows/oc.exe", client},
		{"openshift-install", native, "installer", "usr/bin/openshift-install", installer},
		{"openshift-install", "linux/amd64", "installer-artifacts", artifacts + "linux_amd64/openshift-install", installer},
		{"openshift-install", "linux/arm64", "installer-artifacts", artifacts + "linux_arm64/openshift-install", installer},
		{"openshift-install", "darwin/amd64", "installer-artifacts", artifacts + "mac/openshift-install", installer},
		{"openshift-install", "darwin/arm64", "installer-artifacts", artifacts + "mac_arm64/openshift-install", installer},
		{"openshift-baremetal-install", native, "baremetal-installer", "usr/bin/openshift-install", installer},
		{"openshift-install-fips", native, "baremetal-installer", "usr/bin/openshift-install", installer},
	}
	for _, command := range []string{"oc", "oc.rhel8", "oc.rhel9"} {
		for _, architecture := range []string{"amd64", "arm64", "ppc64le", "s390x"} {
			if command != "oc" || architecture != "s390x" {
				all = append(all, program{command, "linux/" + architecture, "cli-artifacts", artifacts + "linux_" + architecture + "/" + command, client})
			}
		}
	}
	for _, command := range []string{"ccoctl", "ccoctl.rhel8", "ccoctl.rhel9"} {
		all = append(all, program{command, native, "cloud-credential-operator", "usr/bin/" + command, nil})
	}
	return all
}

func osAndArchitecture(p ocispec.Platform) string {
	p = oci.NormalizePlatform(p)
	return p.OS + "/" + p.Architecture
}

// programs returns the programs whose components the release has.
func (r *Release) programs() []program {
	components := r.ComponentImages()
	return slices.DeleteFunc(programs(), func(p program) bool { return components[p.component] == "" })
}

// findProgram returns a command's program for a target, and the platform of the release image whose payload names
// it. It prefers r's own platform to the others of a multi-architecture release.
func (r *Release) findProgram(command string, target ocispec.Platform) (program, ocispec.Platform, error) {
	var platforms []string
	for _, image := range append([]ocispec.Platform{r.Image.Config.Platform}, r.Platforms()...) {
		for _, p := range r.programs() {
			if p.command != command {
				continue
			}
			runsOn := cmp.Or(p.platform, osAndArchitecture(image))
			if runsOn == osAndArchitecture(target) {
				return p, image, nil
			}
			platforms = append(platforms, runsOn)
		}
	}
	if len(platforms) == 0 {
		return program{}, target, r.errorf(ErrNoCommand, "want %s, have %s", printable.Quote(command), r.commands())
	}
	return program{}, target, r.errorf(ErrNoCommand, "want %s for %s, have it for %s", command, printable.Short(osAndArchitecture(target)), listOnce(platforms))
}

// commands lists, for an error message, the commands whose components the release has.
func (r *Release) commands() string {
	var names []string
	for _, p := range r.programs() {
		names = append(names, p.command)
	}
	return listOnce(names)
}

func listOnce(names []string) string {
	return printable.Short(cmp.Or(strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", "), "none"))
}

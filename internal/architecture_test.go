// Package internal_test guards the shape of the module.
package internal_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const module = "github.com/releasemeta/releasemeta"

// linked returns what the packages are built from, one value of a "go list" template each.
func linked(t *testing.T, template string, packages ...string) []string {
	command := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps", "-f", template}, packages...)...) //nolint:gosec // The test's own arguments.
	command.Dir = ".."
	output, err := command.Output()
	NewWithT(t).Expect(err).To(Succeed())
	return slices.Compact(slices.Sorted(slices.Values(strings.Fields(string(output)))))
}

func TestImportsPointTowardsMetadata(t *testing.T) {
	for name, mayUse := range map[string][]string{
		"metadata":       nil,
		"internal/...":   {"metadata"},
		"mirror":         {"metadata"},
		"registryclient": {"metadata", "mirror"},
		"release":        {"metadata", "mirror"},
		"fake":           {"metadata", "mirror", "registryclient"},
	} {
		var uses []string
		for _, path := range linked(t, "{{.ImportPath}}", "./"+name) {
			if own, ok := strings.CutPrefix(path, module+"/"); ok && own != name && !strings.HasPrefix(own, "internal") {
				uses = append(uses, own)
			}
		}
		NewWithT(t).Expect(uses).To(Equal(mayUse), name)
	}
}

func TestWhatIsNeverLinked(t *testing.T) {
	g := NewWithT(t)
	g.Expect(linked(t, "{{.ImportPath}}", "-test", "./...")).NotTo(ContainElement(ContainSubstring("k8s.io")))
	g.Expect(linked(t, "{{.ImportPath}}", "./...")).NotTo(ContainElement(Or(
		Equal("testing"), ContainSubstring("gomega"), Equal("github.com/docker/distribution/reference"), Equal("github.com/docker/distribution/registry/client"))))
	g.Expect(linked(t, "{{.ImportPath}}", "./metadata", "./mirror")).NotTo(ContainElement(BeElementOf(module+"/internal/network", module+"/internal/wire")))
}

func TestFewModulesAreLinked(t *testing.T) {
	others := linked(t, "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "./registryclient", "./release")
	t.Log(len(others), "modules:", others)
	NewWithT(t).Expect(len(others)).To(And(BeNumerically(">", 0), BeNumerically("<=", 22)))
}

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
		"signature":      {"metadata", "mirror", "release"},
		"disk":           {"metadata"},
		"fake":           {"metadata", "mirror", "registryclient", "release"},
		"cluster":        {"metadata", "mirror", "registryclient", "release"},
		"catalog":        {"metadata", "mirror", "release"},
		"upgrade":        {"metadata", "mirror", "release"},
		"preflight":      {"catalog", "cluster", "disk", "metadata", "mirror", "registryclient", "release", "signature", "upgrade"},
		"ggcr":           {"metadata", "mirror", "registryclient"},
	} {
		var uses []string
		// The manual's site is made with the fake, and only examples and tests use it.
		packages := slices.DeleteFunc(linked(t, "{{if not .DepOnly}}{{.ImportPath}}{{end}}", "./"+name), func(path string) bool { return strings.HasSuffix(path, "/demosite") })
		for _, path := range linked(t, "{{.ImportPath}}", packages...) {
			if own, ok := strings.CutPrefix(path, module+"/"); ok && own != name && !strings.Contains(own, "internal") {
				uses = append(uses, own)
			}
		}
		NewWithT(t).Expect(uses).To(Equal(mayUse), name)
	}
}

// What the CLI decides, a Go program must be able to call. These four only parse and print.
func TestTheCLIUsesFewInternalPackages(t *testing.T) {
	imports := linked(t, `{{if not .DepOnly}}{{join .Imports " "}}{{end}}`, "./cmd/releasemeta")
	internal := slices.DeleteFunc(imports, func(path string) bool { return !strings.HasPrefix(path, module+"/internal/") })
	NewWithT(t).Expect(internal).To(HaveEach(MatchRegexp(`/(errclass|payload|printable|sitefile)$`)))
}

// A look-up goes down through the client's packages, and none of them knows of one above it.
func TestTheClientsPackagesImportOnlyDownwards(t *testing.T) {
	const prefix = module + "/registryclient/internal/"
	topFirst := []string{"cache", "failover", "remote", "auth", "health", "transport", "failure"}
	ownOf := func(pattern string) (names []string) {
		for _, path := range linked(t, "{{.ImportPath}}", pattern) {
			if name, ok := strings.CutPrefix(path, prefix); ok {
				names = append(names, name)
			}
		}
		return names
	}
	g := NewWithT(t)
	g.Expect(ownOf(prefix+"...")).To(ConsistOf(topFirst), "a new package needs a place in the order")
	for i, name := range topFirst {
		g.Expect(ownOf(prefix+name)).To(HaveEach(BeElementOf(topFirst[i:])), name)
	}
	g.Expect(linked(t, "{{.ImportPath}}", prefix+"failover")).NotTo(ContainElement(BeElementOf(module+"/mirror", module+"/internal/resolve")))
}

func TestWhatIsNeverLinked(t *testing.T) {
	g := NewWithT(t)
	g.Expect(linked(t, "{{.ImportPath}}", "-test", "./...")).NotTo(ContainElement(ContainSubstring("k8s.io")))
	g.Expect(linked(t, "{{.ImportPath}}", "./...")).NotTo(ContainElement(Or(
		Equal("testing"), ContainSubstring("gomega"), Equal("github.com/docker/distribution/reference"), Equal("github.com/docker/distribution/registry/client"))))
	g.Expect(linked(t, "{{.ImportPath}}", "./metadata", "./mirror", "./release", "./disk", "./internal/resolve")).NotTo(ContainElement(HavePrefix(module + "/registryclient")))
}

func TestOnlySignatureLinksOpenPGP(t *testing.T) {
	const template = `{{$user := .ImportPath}}{{range .Deps}}{{if eq . "github.com/ProtonMail/go-crypto/openpgp/packet"}}{{$user}}{{end}}{{end}}`
	users := slices.DeleteFunc(linked(t, template, "./..."), func(path string) bool {
		// The programs link it through package signature.
		return !strings.HasPrefix(path, module) || strings.HasPrefix(path, module+"/cmd/") || strings.HasPrefix(path, module+"/examples/")
	})
	NewWithT(t).Expect(users).To(ConsistOf(module+"/preflight", module+"/signature", module+"/signature/internal/pgp"))
}

func TestFewModulesAreLinked(t *testing.T) {
	others := linked(t, "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "./registryclient", "./release")
	t.Log(len(others), "modules:", others)
	NewWithT(t).Expect(len(others)).To(And(BeNumerically(">", 0), BeNumerically("<=", 22)))
}

// Package metadata links net/http for a type of docker/distribution's, so only disk's own imports can show this.
func TestDiskImportsNothingForTheNetwork(t *testing.T) {
	imports := linked(t, `{{if not .DepOnly}}{{join .Imports " "}}{{end}}`, "./disk")
	NewWithT(t).Expect(imports).To(And(ContainElement("os"), Not(ContainElement(Or(Equal("net"), HavePrefix("net/"), Equal("os/exec"))))))
}

// HyperShift, like any module that uses this one, must have a Go at least as new as the go line.
func TestTheGoLineDoesNotRise(t *testing.T) {
	NewWithT(t).Expect(linked(t, "{{with .Module}}{{if .Main}}{{.GoVersion}}{{end}}{{end}}", "./metadata")).To(Equal([]string{"1.26.0"}))
}

func TestOnlyGGCRLinksGoContainerregistry(t *testing.T) {
	public := []string{"./cmd/...", "./disk", "./fake", "./metadata", "./mirror", "./registryclient", "./release", "./signature"}
	NewWithT(t).Expect(linked(t, "{{.ImportPath}}", public...)).NotTo(ContainElement(ContainSubstring("go-containerregistry")))
}

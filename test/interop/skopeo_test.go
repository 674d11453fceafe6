//go:build interop

package interop_test

import (
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// skopeo reaches these names only through a proxy on loopback, which leads them all to one server.
// No name comes both with a port and without: skopeo matches across that, and the library does not.
var (
	confHosts     = []string{"a.one.invalid", "bb.one.invalid", "cc.bb.one.invalid", "two.invalid", "ported.test:5000"}
	confWildcards = []string{"*.one.invalid", "*.bb.one.invalid", "*.invalid"}
	confPaths     = []string{"", "", "/x", "/x/y", "/xy"}
)

// A node loads some of these, and refuses others.
var (
	oddNames = []string{
		"", "/", "two.invalid/UPPER", "two.invalid/x:v1", "two.invalid/x@sha256:0", "two.invalid/a b", "two.invalid//x", "<mirror>", "ftp://two.invalid",
		"https://two.invalid", "*", "*invalid", "a.*.invalid", "*.one.invalid/x", "*.one.invalid:5000", "*.", "ported.test:0", "dotless/x",
	}
	oddLines = []string{"block = true\n", "future = {a = [1]}\n", "Insecure = false\n", "'a b' = 1\n", "mirrors = ['x']\n", "pull-from-mirror = 'all'\n", "blocked = 'yes'\n"}
	oddTops  = []string{
		"# only a comment\n", "future = 1\n", "'1 st' = 1\n", "unqualified-search-registries = ['two.invalid']\n", "short-name-mode = 'permissive'\n",
		"[aliases]\n'tool' = 'two.invalid/tool'\n", "[future]\nlocation = 'x'\n", "[registries]\n", "[registries.search]\nregistries = []\n",
		"[registries.block]\nregistries = ['two.invalid', 'a.one.invalid/x/']\n[registries.insecure]\nregistries = ['two.invalid', '*.one.invalid']\n",
	}
)

type confGenerator struct {
	*rand.Rand
	// odd has it draw from the lists above too.
	odd bool
}

// oddly returns the usual text, or now and then one of the odd ones.
func (g confGenerator) oddly(usual string, odd []string, oneIn int) string {
	if g.odd && g.IntN(oneIn) == 0 {
		return g.pick(odd)
	}
	return usual
}

func (g confGenerator) pick(choices []string) string { return choices[g.IntN(len(choices))] }

func (g confGenerator) location() string { return g.pick(confHosts) + g.pick(confPaths) }

func (g confGenerator) flag(name string, oneIn int) string {
	return fmt.Sprintf("%s = %t\n", name, g.IntN(oneIn) == 0)
}

// file returns a registries.conf, and names that its entries are likely to match.
func (g confGenerator) file() (text string, names []string) {
	flagsOf := map[string]string{} // One location must not be listed with two settings.
	text = g.oddly("", oddTops, 2)
	entries := 1 + g.IntN(6)
	if text != "" && g.IntN(3) == 0 {
		entries = 0
	}
	for range entries {
		prefix, location := "", g.location()
		switch g.IntN(6) {
		case 0:
			prefix = g.location()
		case 1:
			prefix = g.pick(confWildcards)
		case 2:
			prefix, location = g.pick(confWildcards), ""
		}
		prefix, location = g.oddly(prefix, oddNames, 12), g.oddly(location, oddNames, 12)
		key := location
		if key == "" {
			key = prefix
		}
		if flagsOf[key] == "" {
			flagsOf[key] = g.flag("blocked", 5) + g.flag("insecure", 2)
		}
		text += fmt.Sprintf("[[registry]]\nprefix = %q\nlocation = %q\n%s", prefix, location, flagsOf[key]) + g.oddly("", oddLines, 8)
		modes := []string{"", "", "all", "digest-only", "tag-only"}
		if g.IntN(5) == 0 {
			text, modes = text+"mirror-by-digest-only = true\n", modes[:1]
		}
		for range g.IntN(4) {
			text += fmt.Sprintf("[[registry.mirror]]\nlocation = %q\npull-from-mirror = %q\n%s", g.oddly(g.location(), oddNames, 15)+g.pick([]string{"", "/"}), g.pick(modes), g.flag("insecure", 2))
			text += g.oddly("", oddLines, 15)
		}
		if prefix == "" {
			prefix = location
		}
		if !strings.HasPrefix(prefix, "*") && !slices.Contains(oddNames, prefix) {
			names = append(names, prefix+g.pick(confPaths))
		}
	}
	return text, append(names, g.location())
}

func TestCandidatesAreWhereSkopeoAsks(t *testing.T) {
	t.Parallel()
	g, skopeo, registry := NewWithT(t), program(t, "skopeo"), fake.NewRegistry()
	var names []string
	for _, host := range confHosts {
		registry.AddHost(host)
		names = append(names, strings.TrimSuffix(host, ":5000"))
	}
	server := must(registry.Listen("127.0.0.1:0", names...))
	defer server.Close()
	proxy := httptest.NewServer(testnet.Tunnel(server.Host))
	defer proxy.Close()
	ca := writeFile(t, t.TempDir(), "ca.pem", server.CABundle)

	var asked, lookUps, withMirrors, withWarnings, refused int
	for seed := range uint64(400) {
		random, home := confGenerator{rand.New(rand.NewPCG(seed, 0)), seed >= 150}, t.TempDir()
		containers := filepath.Join(home, ".config", "containers")
		text, likely := random.file()
		writeFile(t, containers, "registries.conf", []byte(text))
		if random.IntN(3) == 0 {
			dropIn, more := random.file()
			writeFile(t, containers, "registries.conf.d/10.conf", []byte(dropIn))
			text, likely = text+"# The drop-in\n"+dropIn, append(likely, more...)
		}
		var reader mirror.Reader
		rules, loadErr := reader.Load(containers)
		set := must(mirror.New(rules...))
		withWarnings += min(len(reader.Warnings), 1)

		for i, suffix := range []string{":v1", "@" + string(digest.FromString("x")), ":v2"} {
			imageRef := random.pick(likely) + "/app" + suffix
			// Without the CA, only the places that skopeo takes for insecure get a request.
			trusted := i < 2
			command := exec.CommandContext(t.Context(), skopeo, "inspect", "--raw", "--no-creds", "docker://"+imageRef) //nolint:gosec // The test's own arguments.
			command.Env = []string{"HOME=" + home, "HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL}
			if trusted {
				command.Env = append(command.Env, "SSL_CERT_FILE="+ca)
			}
			output, _ := command.CombinedOutput()

			if strings.Contains(string(output), "loading registries configuration") || strings.Contains(string(output), "loading drop-in") {
				refused++
				break
			}
			g.Expect(loadErr).To(Succeed(), "seed %d: skopeo loads\n%s\n%s", seed, text, output)

			var got, want []string
			for _, r := range registry.TakeRequests() {
				// skopeo asks twice a place that is listed twice.
				if place := r.Host + "/" + r.Repository; r.Kind == fake.ManifestRequest && !slices.Contains(got, place) {
					got = append(got, place)
				}
			}
			for _, c := range set.Candidates(must(metadata.ParseReference(imageRef))) {
				if trusted || c.Insecure {
					want = append(want, c.Ref.Registry+"/"+c.Ref.Repository)
				}
			}
			// Where an image would have no valid name at one place, a node fails the pull and we go on.
			if strings.Contains(string(output), "rewriting reference") {
				g.Expect(got).To(BeEmpty())
				continue
			}
			if !trusted { // It passes by a place's secure listing, and gets to its insecure one later.
				slices.Sort(got)
				slices.Sort(want)
			}
			g.Expect(got).To(Equal(want), "seed %d, %s, trusted %t\n%s\n%s", seed, imageRef, trusted, text, output)
			if asked, lookUps = asked+len(got), lookUps+1; len(got) > 1 {
				withMirrors++
			}
		}
	}
	t.Logf("%d look-ups asked %d places; %d asked more than one; %d files had warnings, and skopeo refused %d", lookUps, asked, withMirrors, withWarnings, refused)
	g.Expect([]int{withMirrors, withWarnings}).To(HaveEach(BeNumerically(">", 100)))
	g.Expect(refused).To(And(BeNumerically(">", 0), BeNumerically("<", 150)))
}

package main

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/demosite"
	"github.com/releasemeta/releasemeta/upgrade"
)

// demo runs commands in the manual's site, whose mirror is on loopback.
func demo(t *testing.T, change func(*demosite.Site)) func(command string) result {
	s := &site{Registry: fake.NewRegistry(), t: t}
	server := must(s.Listen("127.0.0.1:0"))
	t.Cleanup(func() { server.Close() })
	made, dir := demosite.New(s.Registry, server.Host, server.CABundle), t.TempDir()
	change(made)
	must(0, made.Write(dir))
	made.Drive.Write(filepath.Join(dir, "drive"))
	t.Chdir(dir)
	return func(command string) result {
		return s.bare(strings.Fields(strings.ReplaceAll(command, "MIRROR", server.Host))...)
	}
}

func TestPreflightUpgradeAndCatalog(t *testing.T) {
	run := demo(t, func(*demosite.Site) {})
	const both, index = " --cluster cluster.yaml --cluster cluster-resources", " MIRROR/redhat/redhat-operator-index:v4.18 --cluster cluster.yaml"
	must(0, os.WriteFile("graph.json", []byte(run("upgrade graph -o json"+both).Stdout), 0o600))
	for command, test := range map[string]struct {
		status int
		want   string
	}{
		"preflight 4.18.3 --cluster cluster.yaml --apply cluster-resources -o json": {0, `(?s)"status": "ready".*"path": \[.*"risks": \[\].*"findings": \[.*"advice": .*oc apply -f cluster-resources`},
		"preflight 4.18.3 --cluster cluster.yaml":                                   {exitNegative, "^Blocked from 4.18.3"},
		"preflight 4.18.3 --cluster cluster-resources":                              {exitUsage, "neither a ClusterVersion"},
		"preflight 4.18 --cluster cluster.yaml":                                     {exitUsage, "whole version"},
		"preflight 4.18.3":                                                          {exitUsage, "in --cluster"},
		"upgrade path 4.17.9 4.18.3 --graph graph.json":                             {0, "^4.17.9 .*\n4.18.2 .*\n4.18.3  quay.io/openshift-release-dev/ocp-release@sha256:"},
		"upgrade path 4.17.9 4.18.3 --from drive -o json":                           {0, `(?s)"version": "4.17.9",\s+"image": "".*"4.18.2"`},
		"upgrade path 4.16.0 4.18.3 -o json" + both:                                 {exitNegative, `(?s)"path": \[\].*can be reached from 4.17.9, 4.18.2`},
		"upgrade path 4.17.9 4.18 --from drive":                                     {exitUsage, "whole version"},
		"upgrade graph -o dot --channel stable-4.18" + both:                         {0, `^digraph(?s:.*)"4.17.9" -> "4.18.2";\n  "4.18.2" -> "4.18.3";\n}`},
		"upgrade graph --cluster cluster.yaml":                                      {0, "4.17.9 +4.18.2, 4.18.3\n(?s:.*)warning: graph data: none was given"},
		"upgrade graph --from drive --graph-data absent":                            {exitUsage, "there is no graph data"},
		"upgrade graph --from drive --graph https://a.invalid":                      {exitUsage, "nothing uses the network"},
		"digest a/b -o dot --from drive":                                            {exitUsage, "want text or json"},
		"catalog list -o json" + index:                                              {0, `(?s)"name": "logging",\s+"defaultChannel": "stable".*"head": "logging.v6.1.0"`},
		"catalog images --package metrics" + index:                                  {0, `^\S+/metrics/bundle@\S+\n\S+/metrics/operator@\S+\n$`},
		"catalog check -o json" + index:                                             {0, `(?s)"status": "present".*"packages": \[.*"lacking": \[\]`},
		"catalog check --package log" + index:                                       {exitFailed, `"log" is not in the catalog, which has logging\n`},
		"catalog list MIRROR/openshift/graph-image --cluster cluster.yaml":          {exitFailed, "not a file-based catalog"},
	} {
		got := run(command)
		NewWithT(t).Expect(got.Stdout+got.Stderr).To(MatchRegexp(test.want), command)
		NewWithT(t).Expect(got.Status).To(Equal(test.status), command)
	}
}

func TestAGraphThatMayLackAReleaseIsShownButNotAsJSON(t *testing.T) {
	run := demo(t, func(s *demosite.Site) {
		s.Files["cluster.yaml"] = strings.Replace(s.Files["cluster.yaml"], `/release-images"`, `/release-images", "`+s.Host+`/stale"`, 1)
		s.Registry.Fail(s.Host, fake.Status(http.StatusTeapot).When(func(r fake.Request) bool { return r.Repository == "stale" }))
	})
	NewWithT(t).Expect(run("upgrade graph --cluster cluster.yaml")).To(And(HaveField("Status", exitFailed), HaveField("Stdout", ContainSubstring("4.18.3"))))
	NewWithT(t).Expect(run("upgrade graph --cluster cluster.yaml -o json")).To(And(HaveField("Status", exitFailed), HaveField("Stdout", Not(ContainSubstring("nodes")))))
}

func TestAnUpdateServiceIsAskedForTheTargetsArchitecture(t *testing.T) {
	run := demo(t, func(*demosite.Site) {})
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		image := "a.example/" + cmp.Or(r.URL.Query().Get("arch"), "default")
		must(0, json.NewEncoder(w).Encode(map[string][]upgrade.Node{"nodes": {{Version: "4.18.3", Image: image, Metadata: map[string]string{"release.openshift.io/architecture": r.URL.Query().Get("arch")}}}}))
	}))
	defer service.Close()
	for target, want := range map[string]string{"4.18.3": "default", "4.18.3-aarch64": "arm64", "4.18.3-multi": "multi", "4.18.3 --platform s390x": "s390x"} {
		NewWithT(t).Expect(run("upgrade path 4.18.3 "+target+" --graph "+service.URL).Stdout).To(HaveSuffix("a.example/"+want+"\n"), target)
	}
}

func TestTextFromAClusterStaysText(t *testing.T) {
	run := demo(t, func(s *demosite.Site) {
		s.Files["cluster.yaml"] = strings.NewReplacer("IncompatibleOperatorsInstalled", `"\e[2J"`, "namespace: logging", `namespace: "a\n\e[2J"`).Replace(s.Files["cluster.yaml"])
		s.Files["it's;.yaml"] = s.Files["cluster-resources/signature-configmap.yaml"]
	})
	NewWithT(t).Expect(run("preflight 4.18.3 --cluster cluster.yaml --apply it's;.yaml").Stdout).To(
		And(Not(ContainSubstring("\x1b")), ContainSubstring(`operator a\n\x1b[2J/`), ContainSubstring(`oc apply -f 'it'\''s;.yaml'`)))
}

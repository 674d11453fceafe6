package preflight_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/demosite"
	"github.com/releasemeta/releasemeta/internal/testdrive"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/preflight"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/upgrade"
)

func TestAReadySiteGetsItsStepsInOrder(t *testing.T) {
	for _, onDrive := range []bool{false, true} {
		g, s := NewWithT(t), newSite(t)
		s.onDrive = onDrive
		report := s.check()
		g.Expect(report.Findings).To(ConsistOf(HaveField("Message", HaveSuffix("must first be updated to logging.v6.1.0"))))
		g.Expect(report.Status()).To(Equal(preflight.Ready))
		g.Expect(report.Path).To(HaveExactElements(HaveField("Version", "4.17.9"), HaveField("Version", "4.18.2"), HaveField("Version", "4.18.3")))
		g.Expect(report.Steps).To(HaveExactElements(HaveField("Text", ContainSubstring("logging/logging.v6.0.0 to logging.v6.1.0")),
			HaveField("Command", HaveSuffix(" "+s.Pin(demosite.Release("4.18.2")).String())), HaveField("Command", HaveSuffix(" "+s.Pin(demosite.Release("4.18.3")).String()))))
	}
}

func TestEachCauseBlocksUntilItIsMendedAsAdvised(t *testing.T) {
	const failed = `, conditions: [{type: ResolutionFailed, status: "True", reason: Orphan}]`
	const upgradeable = "reason: IncompatibleOperatorsInstalled"
	mirrorPackages := func(s *site) { s.AddCatalog("v4.18", demosite.Packages()) }
	withoutWayUp := func(change func(*fake.Package)) func(*site) {
		return func(s *site) {
			packages := demosite.Packages()
			change(&packages[0])
			s.AddCatalog("v4.18", packages)
		}
	}
	const relatedRule = "---\n{kind: ImageDigestMirrorSet, metadata: {name: idms-generic-0}, spec: {imageDigestMirrors: [{source: %s, mirrors: [mirror.lab/extra]}]}}\n"
	for name, test := range map[string]struct {
		damage func(*site)
		want   string
		mend   func(*site)
	}{
		"there is no path": {
			func(s *site) { s.setGraphData("4.18.2.yaml", "to: 4.18.2\nfrom: .*") }, "no path .* blocks 4.17.9 to 4.18.* Mirror the releases",
			func(s *site) {
				signed := s.AddRelease(fake.Release{Version: "4.18.1", UpgradesFrom: []string{"4.17.9"}, ComponentRepository: demosite.ComponentRepository,
					Files: map[string]string{"release-manifests/release-metadata": `{"kind":"cincinnati-metadata-v0","version":"4.18.1","previous":["4.17.9"],"next":["4.18.3"]}`}})
				s.Files[signatureFile] += fmt.Sprintf("  sha256-%s-1: %s\n", s.Pin(demosite.Release("4.18.1")).Digest.Encoded(), base64.StdEncoding.EncodeToString(signed))
			},
		},
		"a release on the way lacks a component": {
			func(s *site) { s.delete("openshift/release", demosite.ComponentRepository+":4.18.2-etcd") }, "^4.18.2: 1 image missing: etcd .* Mirror the release again", (*site).pushReleases,
		},
		"a signature is not applied": {
			func(s *site) { s.edit(signatureFile, "binaryData:\n  sha256", "binaryData:\n  other") }, "^4.18.2: the cluster would find no signature .* Apply",
			func(s *site) { s.edit(signatureFile, "  other", "  sha256") },
		},
		"the cluster wants an acknowledgement": {
			func(s *site) { s.edit(clusterFile, upgradeable, "reason: AdminAckRequired") }, "^Upgradeable: .*AdminAckRequired.* Do what that says",
			func(s *site) { s.edit(clusterFile, "reason: AdminAckRequired", upgradeable) },
		},
		"the cluster has overrides": {
			func(s *site) { s.edit(clusterFile, "channel: stable-4.17", "overrides: [{unmanaged: true}]") }, "^overrides: .* Remove them",
			func(s *site) { s.edit(clusterFile, "{unmanaged: true}", "") },
		},
		"an operator's channel ends too soon": {
			withoutWayUp(func(p *fake.Package) { p.Bundles[1].MaxOpenShiftVersion = "4.17" }), "only up to 4.17, .* no way up .* Mirror a version that allows 4.18", mirrorPackages,
		},
		"only the head of its channel was mirrored": {
			withoutWayUp(func(p *fake.Package) { p.Bundles = []fake.Bundle{{Version: "6.2.0", Replaces: "6.1.0"}} }), "no bundle in its channel replaces .* minVersion", mirrorPackages,
		},
		"its Subscription stays with the last minor version's catalog": {
			(*site).useOlderCatalog, "no way up .* bring cs-redhat-operator-index-v4-18, which no Subscription uses",
			func(s *site) { s.Files[sourceFile] += subscription("logging", "cs-redhat-operator-index-v4-18") },
		},
		"another Subscription in its namespace does not resolve": {
			func(s *site) { s.Files[clusterFile] += subscription("other", "gone") }, "^logging/logging.v6.0.0: .* unless the Subscription other resolves, and it does not .* or delete it",
			func(s *site) { s.edit(clusterFile, subscription("other", "gone"), "") },
		},
		"the cluster blames an operator that was not given": {
			func(s *site) {
				s.edit(clusterFile, "incompatible with 4.18", "4.17 - maximum supported OCP version for logging/other.v1 is 4.17")
			}, "because of logging/other.v1, which was not given",
			func(s *site) { s.edit(clusterFile, "logging/other.v1", "logging/logging.v6.0.0") },
		},
		"OLM will update an operator to a version that forbids the target": {
			func(s *site) {
				s.edit(clusterFile, "installPlanApproval: Manual", "installPlanApproval: Automatic")
				s.applyCatalog([]fake.Package{demosite.Packages()[0], {Name: "metrics", Bundles: []fake.Bundle{{Version: "1.0.0"}, {Version: "1.1.0", MaxOpenShiftVersion: "4.17"}}}})
			},
			"will update it to metrics.v1.1.0, .* to Manual", func(s *site) { s.edit(clusterFile, "Automatic", "Manual") },
		},
		"applying takes away the rule for an operator's own image": {
			func(s *site) {
				s.edit(rulesFile, "source: registry.redhat.io/ops,", "source: registry.redhat.io/ops/logging/none,")
			},
			"takes away the mirror rule for registry.redhat.io/ops/metrics/operator", func(s *site) { s.edit(rulesFile, "idms-operator-0", "idms-operator-1") },
		},
		"the cluster says that the operator's Subscription does not resolve": {
			func(s *site) {
				s.edit(clusterFile, "installedCSV: logging.v6.0.0", "installedCSV: logging.v6.0.0"+failed)
			}, "^logging/.* does not resolve now: Orphan .* collect",
			func(s *site) { s.edit(clusterFile, failed, "") },
		},
		"an operator's update has failed": {
			func(s *site) { s.startReplacing("Failed") }, "its update to logging.v6.1.0 has failed", func(s *site) { s.edit(clusterFile, "phase: Failed", "phase: Installing") },
		},
		"OLM will take an operator past the version that allows the target": {
			func(s *site) {
				s.edit(clusterFile, "installPlanApproval: Manual", "installPlanApproval: Automatic")
				withoutWayUp(func(p *fake.Package) {
					p.Bundles = append(p.Bundles, fake.Bundle{Version: "6.2.0", MaxOpenShiftVersion: "4.17"})
				})(s)
			},
			"will update it to logging.v6.2.0", func(s *site) { s.edit(clusterFile, "Automatic", "Manual") },
		},
		"the target is older": {
			func(s *site) { s.target = "4.17.1" }, "cannot go back .* Name a newer one", func(s *site) { s.target = "4.18.2" },
		},
		"an incremental drive never had the target for multi": {
			func(s *site) { s.sendReleaseEarlier("4.18.2"); s.target = "4.18.2-multi" }, "is not among the multi", func(s *site) { s.target = "4.18.2" },
		},
		"an incremental drive never had the target": {
			func(s *site) { s.sendReleaseEarlier("4.18.2"); s.target = "4.18.99" }, "4.18.99 is not among", func(s *site) { s.target = "4.18.2" },
		},
		"its way up lacks an image": {
			func(s *site) { s.delete("ops/logging/operator", demosite.Operators+"/logging/operator:6.1.0") }, "logging.v6.1.0 is on its way up, and has 1 image missing.* Mirror that bundle", mirrorPackages,
		},
		"the running release is gone": {
			func(s *site) { s.delete("openshift/release", demosite.ComponentRepository+":4.17.9-cli") }, "^4.17.9: 1 image missing: cli .* Mirror the running release", (*site).pushReleases,
		},
		"an installed operator's image is gone": {
			func(s *site) { s.delete("ops/metrics/operator", demosite.Operators+"/metrics/operator:1.0.0") }, "^metrics/metrics.v1.0.0: 1 image missing.* Mirror the installed version", mirrorPackages,
		},
		"applying takes away a related image's rule": {
			func(s *site) {
				related := "extra.example/operand@" + string(s.Registry.AddImage(host+"/extra/operand:1", fake.Image{}))
				s.edit(clusterFile, "  version: 1.0.0\n", "  version: 1.0.0\n  relatedImages: [{image: "+related+"}]\n")
				s.Files[clusterFile] += fmt.Sprintf(relatedRule, "extra.example")
				s.Files[rulesFile] += fmt.Sprintf(relatedRule, "other.example")
			},
			"takes away the mirror rule for extra.example/operand .* names of their own", func(s *site) { s.edit(rulesFile, "idms-generic-0", "idms-generic-1") },
		},
		"applying takes away a package": {
			func(s *site) { s.applyCatalog(demosite.Packages()[:1]) }, `^metrics/.* takes away .* "metrics" is not in the catalog.* Mirror the catalog with that package`,
			func(s *site) { s.applyCatalog(demosite.Packages()) },
		},
		"applying takes away a channel": {
			func(s *site) {
				s.applyCatalog([]fake.Package{demosite.Packages()[0], {Name: "metrics", Bundles: []fake.Bundle{{Version: "1.0.0", Channels: []string{"fast"}}}}})
			},
			`takes away .* "stable" of metrics is not in the catalog.* change the Subscription`, func(s *site) { s.edit(clusterFile, "name: metrics, channel: stable", "name: metrics, channel: fast") },
		},
		"applying takes away a catalog": {
			func(s *site) { s.edit(sourceFile, ":v4.18", ":new") }, "takes away .* 1 image missing.* Mirror the catalog", func(s *site) { s.applyCatalog(demosite.Packages()) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), newSite(t)
			test.damage(s)
			report := s.check()
			g.Expect(told(report, preflight.Blocking)).To(ContainElement(MatchRegexp(test.want)))
			g.Expect(report.Status()).To(Equal(preflight.Blocked))
			test.mend(s)
			report = s.check()
			g.Expect(report.Status()).To(Equal(preflight.Ready), "%v", report.Findings)
		})
	}
}

func TestWhatWouldNotStopItIsAWarning(t *testing.T) {
	withMetrics := func(bundles ...fake.Bundle) func(*site) {
		return func(s *site) {
			s.AddCatalog("v4.18", []fake.Package{demosite.Packages()[0], {Name: "metrics", Bundles: bundles}})
		}
	}
	for want, change := range map[string]func(*site){
		"the known risk Slow: It is slow": func(s *site) {
			s.setGraphData("risk.yaml", "{to: 4.18.2, from: .*, name: Slow, message: It is slow, url: u, matchingRules: [{type: Always}]}")
		},
		"it will stay as it is":           withMetrics(fake.Bundle{Version: "2.0.0"}),
		"metrics.v1.1.0 is on its way up": withMetrics(fake.Bundle{Version: "1.1.0", Replaces: "1.0.0", RelatedImages: []string{host + "/absent:1"}}),
		`"metrics" is not in the catalog`: func(s *site) { s.AddCatalog("v4.18", demosite.Packages()[:1]) },
		"the catalog openshift-marketplace/gone is not there": func(s *site) {
			s.edit(clusterFile, "name: metrics, channel: stable, installPlanApproval: Manual, source: cs-redhat-operator-index-v4-18", "name: metrics, source: gone")
		},
		"does not resolve now": func(s *site) {
			s.edit(clusterFile, "installedCSV: metrics.v1.0.0", `installedCSV: metrics.v1.0.0, conditions: [{type: ResolutionFailed, status: "True"}]`)
		},
		"its ClusterServiceVersion was not given": func(s *site) { s.edit(clusterFile, "  name: metrics.v1.0.0", "  name: other") },
		"Progressing: Working towards 4.17.9": func(s *site) {
			s.edit(clusterFile, "  conditions:\n", "  conditions:\n  - {type: Progressing, status: \"True\", message: Working towards 4.17.9}\n")
			s.target = "4.17.9"
		},
		"is being replaced by logging.v6.1.0": func(s *site) { s.startReplacing("Installing") },
		"it is a SQLite catalog": func(s *site) {
			s.Registry.AddImage(host+"/other:1", fake.Image{Labels: map[string]string{"operators.operatorframework.io.index.database.v1": "/index.db"}})
			s.addNeighbour(host + "/other:1")
		},
		"it is in the cluster's own registry": func(s *site) { s.addNeighbour("image-registry.openshift-image-registry.svc:5000/a/index:1") },
		"has no namespace": func(s *site) {
			s.Files[sourceFile] += strings.Replace(subscription("logging", "cs-redhat-operator-index-v4-18"), ", namespace: logging", "", 1)
		},
		"with the tag v4.18 | To judge by that one": func(s *site) { s.useOlderCatalog(); s.onDrive = true },
		"leaves some releases to earlier runs":      func(s *site) { s.sendReleaseEarlier("4.18.2") },
		"no UpdateService names any":                func(s *site) { delete(s.Files, "cluster-resources/updateService.yaml") },
		"no node's architecture":                    func(s *site) { s.edit(clusterFile, "kind: Node", "kind: Other") },
		"OLM v1, which was not judged":              func(s *site) { s.Files[clusterFile] += "---\n{kind: ClusterExtension, metadata: {name: x}}" },
		"sent earlier, and not judged": func(s *site) {
			earlier := testdrive.New(s.Registry.Client(), "")
			earlier.AddImage(demosite.ComponentRepository+":4.18.3-etcd", "openshift/release:4.18.3-x86_64-etcd")
			maps.DeleteFunc(earlier.Files, func(_, content string) bool { return !strings.Contains(content, `"layers"`) })
			s.Drive.After(earlier)
			s.onDrive = true
		},
	} {
		t.Run(want, func(t *testing.T) {
			s := newSite(t)
			change(s)
			report := s.check()
			NewWithT(t).Expect(told(report, preflight.Warning)).To(ContainElement(ContainSubstring(want)))
			NewWithT(t).Expect(report.Status()).To(Equal(preflight.Ready), "%v", report.Findings)
		})
	}
}

func TestAnOperatorsStepSaysWhoActs(t *testing.T) {
	const manual = "name: logging, channel: stable, installPlanApproval: Manual"
	for want, change := range map[string]func(*site){
		"OLM does that by itself": func(s *site) { s.edit(clusterFile, manual, "name: logging") },
		"approve each of its InstallPlans": func(s *site) {
			s.edit(clusterFile, manual, "name: logging")
			s.edit(clusterFile, "namespace: metrics", "namespace: logging")
		},
		"to a version that allows 4.18": func(s *site) { s.edit(sourceFile, "image:", "address:") },
	} {
		s := newSite(t)
		change(s)
		report := s.check()
		NewWithT(t).Expect(report.Status()).To(Equal(preflight.Ready), want)
		NewWithT(t).Expect(report.Steps[0].Text).To(ContainSubstring(want))
	}
}

func TestReleasesAreFoundInEveryMirror(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	const rule = "---\n{kind: ImageDigestMirrorSet, metadata: {name: a}, spec: {imageDigestMirrors: [{source: %s, mirrors: [mirror.lab/absent, mirror.lab/installed-from], mirrorSourcePolicy: NeverContactSource}]}}\n"
	s.Files[clusterFile] += fmt.Sprintf(rule, release.Repository)
	s.Registry.AddRelease(host+"/installed-from:4.17.8-x86_64", fake.Release{Version: "4.17.8", Components: []string{"cli"}})
	s.edit("cluster-resources/updateService.yaml", "releases:", "other:")
	g.Expect(s.check()).To(And(HaveField("Path", HaveLen(3)), HaveField("Findings", HaveLen(1))))

	s.Registry.Fail(host, fake.Status(http.StatusTeapot).When(func(r fake.Request) bool { return r.Repository == "openshift/release-images" }))
	g.Expect(told(s.check(), preflight.Undecided)).To(ContainElement(ContainSubstring("the releases could not all be read")))
}

func TestATargetForAnotherArchitectureIsRefused(t *testing.T) {
	s := newSite(t)
	options := preflight.Options{Cluster: must(cluster.Read(strings.NewReader(s.Files[clusterFile])))}
	_, err := preflight.Check(t.Context(), s.Registry.Client(), "4.18.3-aarch64", options)
	NewWithT(t).Expect(err).To(And(MatchError(metadata.ErrInvalidReference), MatchError(HaveSuffix("needs a release for amd64"))))
}

func TestAPlaceThatGivesNoAnswerLeavesItUnknown(t *testing.T) {
	for _, repository := range []string{"openshift/release-images", "openshift/release", "openshift/graph-image", "redhat/redhat-operator-index", "ops/logging/bundle"} {
		s := newSite(t)
		s.Registry.Fail(host, fake.Status(http.StatusTeapot).When(func(r fake.Request) bool { return r.Repository == repository }))
		report := s.check()
		NewWithT(t).Expect(report.Status()).To(Equal(preflight.Unknown), "%s: %v", repository, report.Findings)
		s.Registry.Heal(host)
		NewWithT(t).Expect(s.check().Status()).To(Equal(preflight.Ready))
	}
}

func TestACatalogThatIsAppliedAndGivesNoAnswerLeavesItUnknown(t *testing.T) {
	s := newSite(t)
	s.edit(clusterFile, "4.17.9, image", "4.18.2, image") // No operator must be updated for a patch.
	s.applyCatalog(demosite.Packages())
	s.Registry.Fail(host, fake.Status(http.StatusTeapot).When(func(r fake.Request) bool { return r.Name == "new" }))
	report := s.check()
	NewWithT(t).Expect(report.Status()).To(Equal(preflight.Unknown))
	NewWithT(t).Expect(told(report, preflight.Undecided)).To(HaveEach(ContainSubstring("may take away")))
}

func TestANeighboursCatalogThatGivesNoAnswerLeavesItUnknown(t *testing.T) {
	s := newSite(t)
	s.addNeighbour(host + "/other:1")
	s.Registry.Fail(host, fake.Status(http.StatusTeapot).When(func(r fake.Request) bool { return r.Repository == "other" }))
	NewWithT(t).Expect(told(s.check(), preflight.Undecided)).To(ConsistOf(HaveSuffix("which is not known | Mend that, and check again.")))
}

func TestTheRunningVersionNeedsNoReleaseUnlessItBecomesMulti(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	s.target, s.onDrive = "4.17.9", true
	g.Expect(s.check()).To(And(HaveField("Findings", BeEmpty()), HaveField("Path", HaveLen(1)), HaveField("Steps", BeEmpty())))

	s.target, s.onDrive = "4.17.9-multi", false
	g.Expect(told(s.check(), preflight.Blocking)).To(ConsistOf(ContainSubstring("is not among the multi releases")))
	s.Registry.AddRelease(host+"/openshift/release-images:4.17.9-multi", fake.Release{Version: "4.17.9", Components: []string{"cli"}, Platforms: []string{"amd64", "arm64"}})
	g.Expect(told(s.check(), preflight.Blocking)).To(ContainElement(ContainSubstring("would find no signature")))
}

func TestAMixedClusterNeedsAGraphOfMultiReleasesButNoSuchCatalog(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	s.Files[clusterFile] += "---\n{kind: Node, status: {nodeInfo: {architecture: arm64}}}\n"
	g.Expect(s.check().Steps).To(BeEmpty(), "there are no multi releases")
	g.Expect(told(s.check(), preflight.Warning)).To(ContainElement(ContainSubstring("must first be updated to logging.v6.1.0")))

	graph := must(upgrade.Parse([]byte(`{"nodes":[{"version":"4.18.3","payload":"a.example/ocp"}]}`)))
	options := preflight.Options{Cluster: must(cluster.Read(strings.NewReader(s.Files[clusterFile]))), Graph: graph}
	_, err := preflight.Check(t.Context(), s.Registry.Client(), "4.18.3", options)
	g.Expect(err).To(MatchError(ContainSubstring("no multi-architecture release")))
}

func TestItReportsAllThatItFinds(t *testing.T) {
	s := newSite(t)
	s.setGraphData("4.18.2.yaml", "to: 4.18.2\nfrom: .*")
	s.delete("openshift/release", demosite.ComponentRepository+":4.18.3-etcd")
	s.delete("ops/metrics/operator", demosite.Operators+"/metrics/operator:1.0.0")
	s.Files["release-key.asc"] = string(fake.NewSigner("other").OpenPGPKey())
	s.edit(clusterFile, "IncompatibleOperatorsInstalled", "AdminAckRequired")
	var blocked []preflight.Topic
	for _, summary := range s.check().Checked {
		if summary.Severity == preflight.Blocking {
			blocked = append(blocked, summary.Topic)
		}
	}
	NewWithT(t).Expect(blocked).To(Equal([]preflight.Topic{preflight.ClusterTopic, preflight.PathTopic, preflight.ReleasesTopic, preflight.SignaturesTopic, preflight.RunningTopic}))
}

func TestAPatchUpdateIsNotHeldUpByWhatForbidsAMinorOne(t *testing.T) {
	s := newSite(t)
	s.edit(clusterFile, "4.17.9, image", "4.18.2, image")
	s.edit(clusterFile, "IncompatibleOperatorsInstalled", "AdminAckRequired")
	NewWithT(t).Expect(s.check()).To(And(HaveField("Findings", BeEmpty()), HaveField("Steps", HaveLen(1))))
}

func TestAnInstallNeedsNoPathAndNoSignature(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	s.Files[clusterFile] = fmt.Sprintf("{baseDomain: lab, controlPlane: {architecture: amd64}, pullSecret: %q}", s.Files["pull-secret.json"])
	delete(s.Files, signatureFile)
	g.Expect(s.check()).To(And(HaveField("Findings", BeEmpty()), HaveField("Path", ConsistOf(HaveField("Version", "4.18.3")))))
	s.edit(clusterFile, "amd64", "arm64")
	g.Expect(told(s.check(), preflight.Blocking)).To(ConsistOf(ContainSubstring("there is no arm64 release 4.18.3")))
	s.edit(clusterFile, "architecture: arm64", "")
	g.Expect(s.check().Findings).To(BeEmpty())
}

func TestWhatReleasesShareIsAskedForOnce(t *testing.T) {
	s := newSite(t)
	s.Files[clusterFile] += strings.ReplaceAll(s.Files[clusterFile], "namespace: metrics", "namespace: second")[strings.Index(s.Files[clusterFile], "---"):]
	s.check()
	asked := map[fake.Request]int{}
	for _, r := range s.Registry.Requests() {
		if isShared := r.Repository == "openshift/release" || strings.HasPrefix(r.Repository, "ops/"); isShared && r.Kind != fake.TokenRequest && r.Status != http.StatusUnauthorized {
			asked[r]++
		}
	}
	NewWithT(t).Expect(asked).To(And(HaveLen(3*6*3+1+4*3), HaveEach(1)))
}

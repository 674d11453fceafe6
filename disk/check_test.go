package disk_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testdrive"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

func TestAWholeDriveSaysWhatItCarries(t *testing.T) {
	g, d := NewWithT(t), newWholeDrive()
	packed := inThree(d.files())
	var done, total int64
	report := must(packed.open(t).Check(t.Context(), disk.CheckOptions{Deep: true, Progress: func(d, t int64) { done, total = d, t }}))
	g.Expect(told(report)).To(BeEmpty())
	g.Expect(report.Status()).To(Equal(disk.Present))
	g.Expect(report.Size).To(BeEquivalentTo(len(strings.Join(slices.Collect(maps.Values(packed)), ""))))
	g.Expect(done).To(And(Equal(total), BeNumerically(">", len(strings.Join(slices.Collect(maps.Values(d.files().only(testdrive.Blobs))), "")))))
	g.Expect(report.Releases).To(HaveExactElements(
		HaveField("Version", "4.17.9"),
		Equal(disk.Release{Version: "4.18.3", Tag: releaseTag, Digest: d.manifest(releaseRef).Descriptor.Digest, Architectures: []string{"amd64"}, Signed: true, Status: disk.Present})))
	g.Expect(report.Catalogs).To(Equal([]disk.Catalog{
		{Image: catalogRef, Digest: d.manifest("local.example/filtered:1").Descriptor.Digest, Packages: []string{"foo"}, Bundles: 1, Status: disk.Present},
	}))
	kinds := map[disk.Kind]int{}
	for _, image := range report.Images {
		kinds[image.Kind]++
	}
	g.Expect(kinds).To(Equal(map[disk.Kind]int{disk.ReleaseImage: 2, disk.ComponentImage: 6, disk.GraphImage: 1, disk.CatalogImage: 1, disk.OperatorImage: 2, disk.OtherImage: 2}))
}

func TestADriveThatWouldNotPush(t *testing.T) {
	d := newWholeDrive()
	all, three := d.files(), inThree(d.files())
	whole := tars(all)["mirror_000001.tar"]
	workingDirStart := strings.Index(whole, "working-dir/") &^ 511
	references := "working-dir/hold-release/ocp-release/" + releaseTag + "/release-manifests/image-references"
	zeroed := func(name string) files { return tars(all.with(files{name: strings.Repeat("\x00", len(all[name]))})) }
	signatureTag := releases + ":sha256-" + d.manifest(releaseRef).Descriptor.Digest.Encoded() + ".sig"
	signature, graph := slices.Max(slices.Collect(maps.Keys(all.only("signatures/")))), "working-dir/hold-release/cincinnati-graph-data/amd64-stable-4.18.json"
	replaced := func(name, old, replacement string) files {
		return tars(all.with(files{name: strings.ReplaceAll(all[name], old, replacement)}))
	}
	older := inThree(asArchive(newRelease()...).with(files{"working-dir/x": ""}))
	for name, test := range map[string]struct {
		files    files
		needDeep bool
		want     string
	}{
		"the tar is cut inside working-dir":      {files{"mirror_000001.tar": whole[:workingDirStart+2000]}, false, "is cut short"},
		"the tar is cut just before working-dir": {files{"mirror_000001.tar": whole[:workingDirStart]}, false, "is cut short"},
		"the tar is cut in its first name":       {files{"mirror_000001.tar": whole[:60]}, false, "is cut short"},
		"a further tar is empty":                 {tars(all).with(files{"mirror_000002.tar": ""}), false, "mirror_000002.tar is cut short, at 0 bytes"},
		"the first tar is absent":                {three.without("000001"), false, "lacks mirror_000001.tar"},
		"a middle tar is absent":                 {three.without("000002"), false, "lacks mirror_000002.tar"},
		"the last tar is absent":                 {three.without("000003"), false, "seems to lack mirror_000003.tar"},
		"the tar is renamed":                     {files{"ocp.tar": whole}, false, "ocp.tar is misnamed"},
		"a checksum lies beside the tar":         {tars(all).with(files{"mirror_000001.tar.sha256": "0123  mirror_000001.tar\n"}), false, "mirror_000001.tar.sha256 is no tar of this archive"},
		"a new run's tar is beside an old run's": {older.with(tars(all)), false, "has tars of two runs"},
		"a new first tar is beside old ones":     {older.with(tars(all, references).only("000001")), false, "has tars of two runs"},

		"a sigstore signature is corrupt": {tars(all.changed(d.lastLayer(signatureTag), flipped)), true, releaseRef + ": signature layer"},
		"the KubeVirt disk is corrupt":    {tars(all.changed(d.lastLayer(components+":disk-4.18.3"), flipped)), true, "4.18.3 kube-virt-container"},
		"the filtered catalog is corrupt": {tars(all.changed(d.lastLayer("local.example/filtered:1"), flipped)), true, catalogRef + ": layer"},
		"a layer is cut":                  {tars(all.changed(d.lastLayer(components+":4.18.3-cli"), halved)), false, "wrong length"},

		"the list of components is zeroed":  {zeroed(references), false, "the push needs " + references},
		"the saved graph is absent":         {tars(all.without("cincinnati")), false, "amd64-stable-4.18.json, which is not there"},
		"a release's signature is absent":   {tars(all.without("signatures/4.18.3")), false, "the push needs the signature of 4.18.3"},
		"a release's signature is cut":      {tars(all.with(files{signature: halved(all[signature])[:100]})), false, "not a whole OpenPGP message"},
		"a digest in the graph is damaged":  {replaced(graph, "@sha256:", "@sha256:X"), false, "is not a name with a digest"},
		"a version in the graph is damaged": {replaced(graph, `"4.18.3"`, `"4.18.2"`), false, "it calls the release 4.18.3 4.18.2"},
		"a package's file is lost": {tars(all.with(files{
			path.Join(d.filteredDir, "../../catalog-config/configs/foo/catalog.json"): "{}", d.filteredDir + "/catalog-config/foo/catalog.json": bundleOf(d.origin, "bar"),
		})), false, "the push needs the package foo"},
		"opm would refuse the catalog":   {replaced(d.filteredDir+"/catalog-config/foo/catalog.json", `"defaultChannel":"stable"`, `"defaultChannel":"fast"`), false, "opm would refuse"},
		"the tar is all zeros":           {files{"mirror_000001.tar": strings.Repeat("\x00", len(whole))}, false, "starts with zeros"},
		"a backup lies beside the tar":   {tars(all).with(files{"mirror_000001.tar.bak": whole}), false, "mirror_000001.tar.bak to another directory"},
		"the boot images are absent":     {tars(all.without("bootimages")), false, "coreos-bootimages.yaml, which is not there"},
		"the catalog's files are absent": {tars(all.without("catalog-config")), false, "catalog-config, which is not there"},
		"the catalog's files are zeroed": {zeroed(d.filteredDir + "/catalog-config/foo/catalog.json"), false, "foo/catalog.json"},
		"the catalog's digest is zeroed": {zeroed(d.filteredDir + "/digest"), false, "digest is absent or corrupt"},
		"the filtered catalog is absent": {tars(all.without("filtered-catalogs")), false, "has no filtered catalog"},
		"the configuration is zeroed":    {zeroed(configuration), false, "its configuration"},
		"the graph image is absent":      {tars(all.without("graph-image")), false, "graph-image:latest: image"},
		"a renamed image is absent":      {tars(all.without("tools/renamed")), false, "quay.io/team/tool:v1: image"},
		"an operator's image is absent":  {tars(all.without("foo/operator")), false, "foo.v1 operator"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(checkDrive(t, test.files, true).Status()).To(Equal(disk.Missing))
			report := checkDrive(t, test.files, test.needDeep)
			g.Expect(report.Status()).To(Equal(disk.Missing))
			g.Expect(told(report)).To(ContainSubstring(test.want))
			g.Expect(report.Advice).To(And(Not(BeEmpty()), Not(ContainElement(MatchRegexp(`Move \S+\.tar `)))))
		})
	}
}

func TestAHealthyDriveNeverFails(t *testing.T) {
	d := newWholeDrive()
	all := d.files()
	configured := func(old, replacement string) files {
		return all.with(files{configuration: strings.Replace(all[configuration], old, replacement, 1)})
	}
	other := testdrive.New(d.origin.Client(), "")
	other.AddRelease(addRelease(d.origin, fake.Release{Version: "4.16.1"}))
	other.AddCatalog(catalogRef, catalogRef, strings.Repeat("0", 32))

	multi, signature := addRelease(d.origin, fake.Release{Version: "4.19.0", Platforms: []string{"amd64", "arm64", "s390x"}})
	sparse := testdrive.New(d.origin.Client(), "{platform: {channels: [{name: stable-4.19}], platforms: [{os: linux, architecture: amd64}, {os: linux, architecture: arm64}]}}")
	sparse.AddRelease(multi, signature, "amd64", "arm64")
	sparse.AddChannel("multi-stable-4.19", releaseRef, multi)

	pinned := testdrive.New(d.origin.Client(), "{platform: {release: "+releases+"@"+string(d.manifest(releaseRef).Descriptor.Digest)+"}}")
	pinned.AddRelease(releaseRef, signature)
	for name, f := range map[string]files{
		"its cache served other runs":    tars(files(other.Files).without(testdrive.Blobs).with(all)),
		"platforms were left out":        tars(sparse.Files),
		"images are blocked":             tars(configured("  platform:", "  blockedImages: [{name: foo/operator}, {name: -etcd}]\n  platform:").without("foo/operator", "-etcd/")),
		"its release is named by digest": tars(pinned.Files),
		"its signatures were removed":    tars(all.without(".sig/")),
		"it is among other files":        tars(all).under("ocp/4.18").with(files{"notes.txt": "x", "ocp/4.18/SHA256SUMS": "x", "ocp/4.18/working-dir/logs/x": ""}),
	} {
		t.Run(name, func(t *testing.T) {
			report := checkDrive(t, f, true)
			NewWithT(t).Expect(told(report)).To(BeEmpty())
			NewWithT(t).Expect(report.Status()).To(Equal(disk.Present))
		})
	}

	g, p := NewWithT(t), tars(sparse.Files).open(t)
	g.Expect(checkDrive(t, tars(sparse.Files), false).Releases).To(ConsistOf(HaveField("Architectures", []string{"amd64", "arm64"})))
	g.Expect(release.Check(t.Context(), p, nil, multi, nil, release.CheckOptions{})).To(HaveField("Warnings", ConsistOf(HaveSuffix("--platform linux/amd64,linux/arm64"))))
}

func TestAnIncrementalDrivePassesAndSaysWhatItNeeds(t *testing.T) {
	g, first, next := NewWithT(t), newWholeDrive(), newWholeDrive()
	next.Files[configuration] = strings.Replace(next.Files[configuration], "maxVersion: 4.18.3", "maxVersion: 4.18.9", 1)
	next.AddRelease(addRelease(next.origin, fake.Release{Version: "4.18.9"}))
	next.After(first.Archive)
	next.Files[configuration] = strings.Replace(next.Files[configuration], "kubeVirtContainer: true", "", 1)

	report := checkDrive(t, tars(next.Files), true)
	g.Expect(told(report)).To(BeEmpty())
	g.Expect(report).To(And(HaveField("Status()", disk.Present), HaveField("SentEarlier", BeNumerically(">", 10)), HaveField("Releases", HaveLen(3))))
	g.Expect(checkDrive(t, tars(next.Files).under("b").with(tars(first.Files).under("a")), true)).To(And(HaveField("Status()", disk.Present), HaveField("SentEarlier", 0)))
	g.Expect(checkDrive(t, tars(next.files().without(blobPath(next.lastLayer(components+":4.18.9-cli")))), false).Status()).To(Equal(disk.Missing))
}

func TestWhatIsInAnArchiveOutranksALooseCopy(t *testing.T) {
	g, d := NewWithT(t), newWholeDrive()
	layer, pinned := d.lastLayer(components+":4.18.3-cli"), d.manifest(releaseRef).Descriptor.Digest
	signature := "working-dir/signatures/" + releaseTag + "-sha256-" + pinned.Encoded()
	damaged := d.files().changed(layer, flipped).with(files{signature: halved(d.Files[signature])})
	p := tars(damaged).with(d.files().only("working-dir/")).with(d.files().only("docker/").under(".oc-mirror/.cache")).open(t)
	g.Expect(p.Signatures(t.Context(), pinned)).To(ConsistOf(BeEquivalentTo(damaged[signature])))
	g.Expect(check(t, p, true).Status()).To(Equal(release.Missing))
	g.Expect(p.Check(t.Context(), disk.CheckOptions{Deep: true})).To(And(HaveField("Status()", disk.Missing), HaveField("PassedOver", ConsistOf(ContainSubstring("cache")))))
}

func TestACopyThatThePushIgnoresIsPassedOver(t *testing.T) {
	three := inThree(newWholeDrive().Files)
	report := checkDrive(t, three.with(files{"mirror_000002 (1).tar": three["mirror_000002.tar"]}), true)
	NewWithT(t).Expect(report).To(And(HaveField("Status()", disk.Present), HaveField("PassedOver", ConsistOf(ContainSubstring("(1).tar")))))
}

func TestAStrayFileCountsIfOnlyTheTarIsNamed(t *testing.T) {
	p := tars(newWholeDrive().Files).with(files{"mirror_000001.tar.sha256": "x y"}).open(t, "mirror_000001.tar")
	NewWithT(t).Expect(p.Check(t.Context(), disk.CheckOptions{})).To(HaveField("Faults", ConsistOf(HaveField("Text", ContainSubstring(".sha256")))))
}

func TestADependencyThatTheCatalogLacksIsAWarning(t *testing.T) {
	d := newWholeDrive()
	name := d.filteredDir + "/catalog-config/foo/catalog.json"
	d.Files[name] = strings.Replace(d.Files[name], `"properties":[`, `"properties":[{"type":"olm.package.required","value":{"packageName":"bar","versionRange":">=1.0.0"}},`, 1)
	NewWithT(t).Expect(checkDrive(t, tars(d.Files), false)).To(And(HaveField("Status()", disk.Present), HaveField("Warnings", ConsistOf(ContainSubstring("foo needs the package bar")))))
}

func TestACatalogsTagMeansWhatItWillAfterThePush(t *testing.T) {
	d := newWholeDrive()
	NewWithT(t).Expect(metadata.Pin(t.Context(), tars(d.Files).open(t), catalogRef, nil)).To(HaveField("Digest", d.manifest("local.example/filtered:1").Descriptor.Digest))
}

func TestAFailedRunPointsToItsLog(t *testing.T) {
	const log = "working-dir/logs/mirroring_errors_20260102.txt"
	NewWithT(t).Expect(errorOf(files{log: "error"}.tryOpen(t))).To(MatchError(ContainSubstring(filepath.FromSlash(log))))
}

func TestTheOtherFormsAreCheckedWhole(t *testing.T) {
	images := newRelease()
	for name, pack := range map[string]func(...image) files{
		"a registry's storage": asStorage,
		"oc's directory":       asToDir,
		"a layout":             func(images ...image) files { return asLayout(named(releaseRef), images...) },
		"a layout in a tar":    func(images ...image) files { return asLayout(named(releaseRef), images...) },
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			run := func(f files) *disk.Report {
				if strings.HasSuffix(name, "tar") {
					f = files{"release.tar": f.tar()}
				}
				return checkDrive(t, f, true)
			}
			report := run(pack(images...))
			g.Expect(told(report)).To(BeEmpty())
			g.Expect(report).To(And(HaveField("Status()", disk.Present), HaveField("Images", HaveLen(3)), HaveField("Releases", ConsistOf(HaveField("Version", "4.18.3")))))
			g.Expect(run(pack(images...).changed(images[1].layer, flipped))).To(And(HaveField("Status()", disk.Missing), WithTransform(told, ContainSubstring("4.18.3 cli"))))
			g.Expect(run(pack(images[:2]...))).To(And(HaveField("Status()", disk.Missing), WithTransform(told, ContainSubstring("4.18.3 hyperkube"))))
		})
	}
}

func TestRandomDamageIsFound(t *testing.T) {
	d, random := newWholeDrive(), rand.New(rand.NewPCG(19, 0))
	all, names := d.files(), d.Names()
	blobs := slices.Sorted(maps.Keys(all.only(testdrive.Blobs)))
	for range 40 {
		starts := []string{names[1+random.IntN(len(names)-1)], names[1+random.IntN(len(names)-1)]}
		packed := tars(all, starts...)
		NewWithT(t).Expect(told(checkDrive(t, packed, true))).To(BeEmpty(), "new tars at %s", starts)

		blob, tar := blobs[random.IntN(len(blobs))], fmt.Sprintf("mirror_%06d.tar", 1+random.IntN(len(packed)))
		content, length := []byte(all[blob]), random.IntN(len(packed[tar]))
		content[random.IntN(len(content))] ^= 1 << random.IntN(8)
		for damage, report := range map[string]*disk.Report{
			"a changed bit in " + blob:          checkDrive(t, tars(all.with(files{blob: string(content)}), starts...), true),
			"no " + blob:                        checkDrive(t, tars(all.without(blob), starts...), false),
			"no " + tar:                         checkDrive(t, packed.without(tar), false),
			fmt.Sprint(tar, " cut at ", length): checkDrive(t, packed.with(files{tar: packed[tar][:length]}), false),
		} {
			NewWithT(t).Expect(report.Status()).To(Equal(disk.Missing), "%s, with new tars at %s", damage, starts)
		}
	}
}

func TestACheckEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p := tars(newWholeDrive().Files).open(t)
	NewWithT(t).Expect(errorOf(p.Check(ctx, disk.CheckOptions{Deep: true, Progress: func(_, _ int64) { cancel() }}))).To(MatchError(context.Canceled))
}

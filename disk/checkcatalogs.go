package disk

import (
	"cmp"
	"crypto/md5" //nolint:gosec // It makes a name, and guards nothing.
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/fbc"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

const catalogsDir = "operator-catalogs"

// filteredCatalog is the copy of a catalog that has only the configured packages.
type filteredCatalog struct {
	// tag is its own in the archive, and dir has its files, below working-dir.
	tag, dir string
	digest   digest.Digest
}

// dirOf returns the directory, below working-dir, that has the files of a catalog with some digest.
func (o operatorEntry) dirOf(original digest.Digest) string {
	name, _, _ := strings.Cut(o.Catalog, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	return path.Join(catalogsDir, name, original.Encoded())
}

// filterNames returns the names that oc-mirror may have given a filtered catalog: with the catalog's digest, and as
// older versions do with its name as it was configured.
func (o operatorEntry) filterNames(original digest.Digest) (names []string) {
	o.TargetCatalog, o.TargetTag = "", ""
	repository, _, _ := strings.Cut(o.Catalog, "@")
	if _, withoutScheme, ok := strings.Cut(repository, "://"); ok {
		repository = withoutScheme
	}
	if i := strings.LastIndex(repository, ":"); i > strings.LastIndex(repository, "/") {
		repository = repository[:i]
	}
	for _, o.Catalog = range []string{repository + "@" + string(original), o.Catalog} {
		entry, _ := json.Marshal(o)                              // It has only strings and booleans.
		names = append(names, fmt.Sprintf("%x", md5.Sum(entry))) //nolint:gosec // It is a name, and guards nothing.
	}
	return names
}

// filteredCatalog finds what the push will send for a catalog. The working-dir also has those of earlier runs.
func (r *run) filteredCatalog(o operatorEntry, original digest.Digest) (filteredCatalog, error) {
	all := path.Join(o.dirOf(original), "filtered-catalogs")
	names, expected := r.list(workingDir, all), o.filterNames(original)
	if i := slices.IndexFunc(expected, func(name string) bool { return slices.Contains(names, name) }); i >= 0 {
		names = expected[i : i+1]
	}
	switch len(names) {
	case 0:
		return filteredCatalog{}, &failure{metadata.ErrNotFound, errclass.ErrDamagedDrive, printable.Short(workingDir+"/"+all) + " has no filtered catalog, so the push would fetch the original from its source"}
	case 1:
	default:
		return filteredCatalog{}, invalid("%s has several filtered catalogs, and none is known to be this run's", printable.Short(workingDir+"/"+all))
	}
	filtered := filteredCatalog{tag: names[0], dir: path.Join(all, names[0])}
	f, err := r.stat(workingDir, filtered.dir, "digest")
	var hex []byte
	if err == nil {
		hex, err = f.read("digest", maxLinkSize)
	}
	filtered.digest = digest.NewDigestFromEncoded(digest.SHA256, string(hex))
	if !isUnreadable(err) && filtered.digest.Validate() != nil {
		err = &failure{metadata.ErrNotFound, errclass.ErrDamagedDrive, printable.Short(workingDir+"/"+filtered.dir) + "/digest is absent or corrupt"}
	}
	return filtered, err
}

// plannedCatalog is a catalog that the push will send.
type plannedCatalog struct {
	operatorEntry
	original  digest.Digest
	filtered  filteredCatalog
	documents []fbc.Document
	// err says why it is not known what will be sent.
	err error
}

// readCatalogs reads them all before any image is checked, since the platforms of two that share an image add up.
func (a *archiveCheck) readCatalogs() (catalogs []plannedCatalog) {
	for _, operator := range a.config.Mirror.Operators {
		c, stored := plannedCatalog{operatorEntry: operator}, operator.storedAs()
		c.original, c.err = a.run.storage.resolve(stored.Repository, stored.Tag)
		if isPinned := stored.Digest.Validate() == nil; c.err != nil && isPinned {
			c.original, c.err = stored.Digest, nil
		}
		dir := ""
		switch {
		case c.err != nil:
		case c.isWhole():
			dir = c.dirOf(c.original)
			if !strings.HasPrefix(c.Catalog, "oci://") {
				a.warn("%s is a full catalog with no packages, which the push fetches from its source again", printable.Short(c.Catalog))
			}
		default:
			c.filtered, c.err = a.run.filteredCatalog(operator, c.original)
			dir = c.filtered.dir
		}
		if c.err == nil {
			c.documents = a.readConfigs(path.Join(dir, "catalog-config"))
		}
		a.platforms[c.Catalog] = append(a.platforms[c.Catalog], c.Platforms...)
		for _, image := range imagesIn(c.documents) {
			a.platforms[image.Image] = append(a.platforms[image.Image], c.Platforms...)
		}
		catalogs = append(catalogs, c)
	}
	return catalogs
}

// readConfigs reads the copy of a catalog's files that the push goes by.
func (a *archiveCheck) readConfigs(dir string) []fbc.Document {
	var reader fbc.Reader
	var err error
	files := map[string]*fbc.File{}
	for _, top := range a.run.tops {
		configs := top.sub(workingDir, dir)
		err = cmp.Or(err, configs.walk(func(name string) error {
			parsed, err := readCatalogFile(&reader, configs, name)
			files[name] = parsed
			return cmp.Or(err, a.ctx.Err())
		}))
	}
	var documents []fbc.Document
	if err == nil {
		documents, err = fbc.Documents(files)
	}
	if err != nil {
		a.lacks(err, "the push needs %s/%s, which cannot be read: %v", workingDir, dir, err)
	} else if len(documents) == 0 {
		a.lacks(fs.ErrNotExist, "the push needs %s/%s, which is not there", workingDir, dir)
	}
	return documents
}

func readCatalogFile(reader *fbc.Reader, in folder, name string) (*fbc.File, error) {
	f, err := in.stat(name)
	if err != nil {
		return nil, err
	}
	content, err := f.tree.open(f)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return reader.ReadFile(name, content)
}

// imagesIn returns the images of a catalog's bundles. Like oc-mirror, it leaves out names that do not parse.
func imagesIn(documents []fbc.Document) (images []Image) {
	for n := range documents {
		d := &documents[n]
		if d.Schema != fbc.BundleSchema {
			continue
		}
		add := func(role, name string) {
			if _, err := metadata.ParseReference(name); err == nil {
				images = append(images, Image{Kind: OperatorImage, Name: strings.TrimSpace(d.Name + " " + role), Image: name, Location: storedAs(name, "", "")})
			}
		}
		add("bundle", d.Image)
		for _, related := range d.RelatedImages {
			add(related.Name, related.Image)
		}
	}
	return images
}

func (a *archiveCheck) checkCatalog(c plannedCatalog) {
	catalog := Catalog{Image: c.Catalog, Digest: cmp.Or(c.filtered.digest, c.original), Status: a.checkCatalogImage(c)}
	if c.err == nil && len(c.documents) == 0 {
		catalog.Status = catalog.Status.worse(Missing)
	}
	assembled := fbc.Assemble(c.documents)
	var bundles []*fbc.Bundle
	for _, p := range assembled.Packages {
		catalog.Packages, bundles = append(catalog.Packages, p.Name), append(bundles, p.Bundles...)
	}
	catalog.Bundles = len(bundles)
	for _, text := range assembled.Faults {
		const advice = "Change the catalog's packages or versions in the configuration, and run oc-mirror again."
		a.addFault(fault{text: "opm would refuse to serve " + printable.Short(c.Catalog) + ": " + text, advice: advice})
		catalog.Status = Missing
	}
	for _, text := range assembled.Unmet(bundles) {
		a.warn("in %s, %s", printable.Short(c.Catalog), text)
	}
	if len(c.documents) > 0 {
		catalog.Status = catalog.Status.worse(a.checkPackages(c, catalog.Packages))
	}
	for _, image := range imagesIn(c.documents) {
		catalog.Status = catalog.Status.worse(a.check(image))
	}
	a.report.Catalogs = append(a.report.Catalogs, catalog)
}

// checkPackages finds a configured package whose files are lost. One that the original lacks too was only misspelt.
func (a *archiveCheck) checkPackages(c plannedCatalog, have []string) Status {
	status, original := Present, a.run.list(workingDir, c.dirOf(c.original), "catalog-config", "configs")
	for _, p := range c.Packages {
		switch {
		case slices.Contains(have, p.Name):
		case slices.Contains(original, p.Name):
			a.lacks(fs.ErrNotExist, "the push needs the package %s in %s/%s, which is not there", p.Name, workingDir, c.filtered.dir)
			status = Missing
		default:
			a.warn("the configuration names the package %s, which %s does not have", printable.Short(p.Name), printable.Short(c.Catalog))
		}
	}
	return status
}

func (a *archiveCheck) checkCatalogImage(c plannedCatalog) Status {
	image := Image{Kind: CatalogImage, Image: c.Catalog, Location: c.storedAs()}
	if c.isWhole() || c.original == "" {
		return a.check(image)
	}
	if a.isBlocked(image) {
		return Present
	}
	a.statuses[tagOf(image.Location)] = Present // The original is checked as a part of the filtered one.
	if c.err == nil {
		image.Location.Tag, image.Location.Digest = c.filtered.tag, c.filtered.digest
	}
	i := a.start(image, false)
	i.fail("", "filtered image", c.err)
	if c.err == nil {
		// The push reads the original's digest from its tag, so that must be there too.
		i.walk(c.original, "unfiltered ", nil, 0)
		a.reached[c.original] = true
	}
	return a.finish(i)
}

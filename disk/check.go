package disk

import (
	"context"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	"github.com/opencontainers/go-digest"
)

// CheckOptions are the choices for [Provider.Check]. The zero value is ready.
type CheckOptions struct {
	// Deep also verifies every file that is named by a digest, once and in the order in which they lie.
	Deep bool
	// Progress, if set, is called as a Deep check reads.
	Progress func(done, total int64)
}

// Check finds out whether all that was opened is sound, and whether oc-mirror could push each archive.
//
// An archive's own configuration says what must be whole, so a platform or an image that it leaves out is not missing,
// and nor is what an earlier run has sent. In the other formats every image must be whole, and a release must have its
// components. oc-mirror's cache is not checked if an archive is.
//
// Signatures are looked for, and not verified. The error is that of ctx, or says that the provider is closed.
func (p *Provider) Check(ctx context.Context, options CheckOptions) (*Report, error) {
	s := p.store
	c := &checker{ctx: ctx, store: s, report: &Report{PassedOver: slices.Clone(s.faults.passedOver)}, earlier: map[digest.Digest]bool{}}
	archives, loose := c.divide()
	for _, f := range s.faults.certain {
		c.addFault(f)
	}
	c.sweep = newSweep(s, options)
	for _, r := range archives {
		c.sweep.addArchive(r)
	}
	for _, storage := range loose {
		c.sweep.addFolders(storage.tops...)
	}
	c.sweep.addFolders(s.hashed...)
	c.report.Size = c.sweep.size()
	c.sweep.run(ctx)

	for _, r := range archives {
		c.checkArchive(r)
	}
	c.checkLoose(loose)
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	for _, f := range c.sweep.unblamed() {
		c.addFault(f)
	}
	c.finish()
	return c.report, nil
}

// checker is the state of one check.
type checker struct {
	ctx    context.Context
	store  *store
	sweep  *sweep
	report *Report
	// earlier has the digests that were left to earlier runs.
	earlier map[digest.Digest]bool
}

// divide returns the archives, and the storage that is no part of one.
func (c *checker) divide() (archives []*run, loose []storageFolders) {
	for _, r := range c.store.runs {
		switch {
		case r.isSpare(c.store.runs):
			c.report.PassedOver = append(c.report.PassedOver, nameOf(r.tars[0])+" is no tar of the archive beside it")
		case r.isArchive():
			archives = append(archives, r)
		default:
			loose = append(loose, r.storage)
		}
	}
	if c.store.storage == nil {
		return archives, loose
	}
	for _, storage := range c.store.storage.loose {
		if top := storage.tops[0]; len(archives) > 0 && isCache(top) {
			c.report.PassedOver = append(c.report.PassedOver, top.String()+" is oc-mirror's cache, and no part of the archive")
		} else {
			loose = append(loose, storage)
		}
	}
	return archives, loose
}

func (c *checker) addFault(f fault) {
	status := Missing
	if f.unreadable {
		status = Unknown
	}
	c.report.Faults = append(c.report.Faults, Fault{status, f.text})
	c.advise(f.advice)
}

func (c *checker) advise(advice string) {
	if advice != "" && !slices.Contains(c.report.Advice, advice) {
		c.report.Advice = append(c.report.Advice, advice)
	}
}

func (c *checker) warn(format string, args ...any) {
	c.report.Warnings = append(c.report.Warnings, fmt.Sprintf(format, args...))
}

func (c *checker) finish() {
	c.report.SentEarlier = len(c.earlier)
	slices.SortStableFunc(c.report.Releases, func(a, b Release) int {
		first, _ := semver.ParseTolerant(a.Version) // One that does not parse comes first.
		second, _ := semver.ParseTolerant(b.Version)
		return first.Compare(second)
	})
	if len(c.report.Images)+len(c.report.Faults) == 0 {
		c.warn("no image was found to check%s", c.store.explanation)
	}
}

package disk

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
)

const (
	// chunkSize and chunksAhead let the reading stay ahead of the hashing, so that the files that fit are hashed at once.
	chunkSize   = 1 << 20
	chunksAhead = 32
	// smallFile is the size up to which a file is not worth a goroutine.
	smallFile = 64 << 10
	// maxKeptBytes bounds the manifests that are kept from the sweep, so that they need not be read again.
	maxKeptBytes = 32 << 20
)

// sweep reads the files that are named by their digests, in the order in which they lie, since drives are slow to seek.
// Unless it is deep, it reads only link files and manifests.
type sweep struct {
	CheckOptions
	store *store
	files []sweptFile
	// trees has each tree's place in the order.
	trees      map[tree]int
	looseBytes int64
	// unlisted has what kept folders from being listed.
	unlisted faults

	mu  sync.Mutex
	bad map[file]*badFile
	// manifests are some that have been verified.
	manifests map[file][]byte
	keptBytes int
}

type sweptFile struct {
	file
	digest digest.Digest
	isLink bool
}

type badFile struct {
	err error
	// blamed says that an image has it as a problem.
	blamed bool
}

func newSweep(s *store, options CheckOptions) *sweep {
	return &sweep{CheckOptions: options, store: s, trees: map[tree]int{}, bad: map[file]*badFile{}, manifests: map[file][]byte{}}
}

func (s *sweep) addArchive(r *run) {
	for _, t := range r.tars {
		s.addTree(t)
	}
	s.addFolders(r.storage.tops...)
	for _, top := range r.tops {
		s.addFolders(top.sub(workingDir))
	}
}

func (s *sweep) addTree(t tree) {
	if _, known := s.trees[t]; !known {
		s.trees[t] = len(s.trees)
	}
}

func (s *sweep) addFolders(folders ...folder) {
	for _, f := range folders {
		s.addTree(f.tree)
		_, isDirectory := f.tree.(directory)
		err := f.walk(func(name string) error {
			d, isLink := digestInName(path.Join(path.Base(f.dir), name))
			isWanted := s.Deep || isLink || s.isManifest(d)
			if d == "" || !isWanted && !isDirectory {
				return nil
			}
			found, err := f.stat(name)
			if err != nil {
				return nil //nolint:nilerr // An image that needs the file will meet the same error.
			}
			if isDirectory {
				s.looseBytes += found.size
			}
			if isWanted {
				s.files = append(s.files, sweptFile{found, d, isLink})
			}
			return nil
		})
		if err != nil {
			s.unlisted.addFailure(fmt.Sprintf("%s cannot be listed: %v", f, err), err, copyAgain)
		}
	}
}

// digestInName returns the digest that a file's content has by its name, or that a link file must hold.
func digestInName(name string) (d digest.Digest, isLink bool) {
	elements := strings.Split("/"+name, "/")
	back := func(n int) string { return elements[max(len(elements)-1-n, 0)] } // It is empty above the top.
	switch {
	case back(0) == "link":
		d, isLink = digest.Digest(back(2)+":"+back(1)), true
	case back(0) == "data":
		d = digest.Digest(back(3) + ":" + back(1))
	case back(2) == "blobs":
		d = digest.Digest(back(1) + ":" + back(0))
	case back(1) == "blobs", back(1) == "manifests":
		d, _ = parseDigestFileName(back(0))
	}
	if d.Validate() != nil {
		return "", false
	}
	return d, isLink
}

func (s *sweep) isManifest(d digest.Digest) bool {
	return s.store.storage != nil && len(s.store.storage.byManifest[d]) > 0
}

func (s *sweep) size() int64 {
	size := s.looseBytes
	for t := range s.trees {
		if tar, ok := t.(*tarFile); ok {
			size += tar.size
		}
	}
	return size
}

func (s *sweep) run(ctx context.Context) {
	slices.SortStableFunc(s.files, func(a, b sweptFile) int {
		return cmp.Or(cmp.Compare(s.trees[a.tree], s.trees[b.tree]), cmp.Compare(a.offset, b.offset))
	})
	s.files = slices.Compact(s.files) // A tar's hard links lead to one entry.
	var done, total int64
	for i := range s.files {
		total += s.files[i].size
	}
	advance := func(bytes int64) {
		done += bytes
		if s.Deep && s.Progress != nil && bytes > 0 {
			s.Progress(done, total)
		}
	}
	var hashers sync.WaitGroup
	defer hashers.Wait()
	spare := make(chan []byte, chunksAhead)
	for range chunksAhead {
		spare <- nil // A chunk's memory is taken when it is first needed.
	}
	for i := 0; i < len(s.files) && s.store.usable(ctx) == nil; i++ {
		f, end := s.files[i], done+s.files[i].size
		if f.size <= smallFile || f.isLink {
			s.verifySmall(f)
		} else {
			s.verifyLarge(ctx, f, spare, &hashers, advance)
		}
		advance(end - done)
	}
	s.files = nil
}

func (s *sweep) verifySmall(f sweptFile) {
	content, err := f.read("file", smallFile)
	switch {
	case err != nil:
		s.condemn(f.file, err)
	case f.isLink && strings.TrimSpace(string(content)) != string(f.digest):
		s.condemn(f.file, corruptLink(f.tree))
	case f.isLink:
	case f.digest.Algorithm().FromBytes(content) != f.digest:
		s.condemn(f.file, mismatch("file", f.tree))
	case s.isManifest(f.digest) && s.keptBytes < maxKeptBytes:
		s.manifests[f.file], s.keptBytes = content, s.keptBytes+len(content)
	}
}

// verifyLarge reads a file, and leaves its hashing to a goroutine, which gives each chunk back to spare.
func (s *sweep) verifyLarge(ctx context.Context, f sweptFile, spare chan []byte, hashers *sync.WaitGroup, advance func(int64)) {
	content, err := f.tree.open(f.file)
	if err != nil {
		s.condemn(f.file, err)
		return
	}
	defer content.Close()
	chunks := make(chan []byte, chunksAhead)
	defer close(chunks)
	hashers.Go(func() {
		verifier := f.digest.Verifier()
		for chunk := range chunks {
			_, _ = verifier.Write(chunk) // A hash takes every write.
			spare <- chunk
		}
		if !verifier.Verified() {
			s.condemn(f.file, mismatch("file", f.tree))
		}
	})
	for left := f.size; left > 0 && ctx.Err() == nil; left -= chunkSize {
		chunk := slices.Grow((<-spare)[:0], chunkSize)[:min(left, chunkSize)]
		_, err := io.ReadFull(content, chunk)
		if err != nil {
			s.condemn(f.file, unreadable(f.tree, err))
			spare <- chunk
			return
		}
		chunks <- chunk
		advance(int64(len(chunk)))
	}
}

// condemn keeps a file's first failure, since one in reading it leads to a wrong hash too.
func (s *sweep) condemn(f file, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bad[f] == nil {
		s.bad[f] = &badFile{err: err}
	}
}

// blame returns what the sweep found wrong with a file that an image needs.
func (s *sweep) blame(f file) error {
	if s.bad[f] == nil {
		return nil
	}
	s.bad[f].blamed = true
	return s.bad[f].err
}

// unblamed returns the faults that no image has as a problem.
func (s *sweep) unblamed() []fault {
	found := s.unlisted
	for f, bad := range s.bad {
		if !bad.blamed {
			found.addFailure(fmt.Sprintf("%s: %v", printable.Short(f.name), bad.err), bad.err, adviceFor(f.tree))
		}
	}
	slices.SortFunc(found.certain, func(a, b fault) int { return cmp.Compare(a.text, b.text) })
	return found.certain
}

// Package fake is for testing code that uses a metadata.ImageMetadataProvider.
//
// [Registry] is an in-memory registry for any number of hosts, which the real client talks to with
// no socket, so a test meets the real mirror rules, cache and errors. [Provider] is a stub, for a
// test that only needs an answer. Both are safe for concurrent use, and work inside a
// testing/synctest bubble.
//
// Like [regexp.MustCompile], the methods that set up a Registry panic on an argument that makes no
// sense, since that is a mistake in the test.
package fake

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/registryclient"
)

// Registry simulates any number of registry hosts in memory. It is as strict as a real registry: blobs belong to a
// repository, and tokens are scoped and expire. A host that the test has never named fails DNS resolution, as a
// source registry does in an air gap.
type Registry struct {
	mu           sync.Mutex
	hosts        map[string]*host
	repositories map[string]*repository // By host/path.
	users        map[string]*user       // By name.
	tokens       map[string]token
	signedURLs   map[string][]byte // Blobs, by the path at their store.
	faults       []*activeFault
	requests     []*Request
	serial       int

	// matching is held while faults are chosen, which calls the test's own code.
	matching sync.Mutex
}

type host struct {
	login     loginScheme
	blobStore string
	delay     time.Duration
}

type repository struct {
	tags      map[string]digest.Digest
	manifests map[digest.Digest]storedManifest
	blobs     map[digest.Digest][]byte
}

type storedManifest struct {
	mediaType string
	raw       []byte
}

// NewRegistry returns a registry with no hosts.
func NewRegistry() *Registry {
	return &Registry{
		hosts: map[string]*host{}, repositories: map[string]*repository{}, users: map[string]*user{},
		tokens: map[string]token{}, signedURLs: map[string][]byte{},
	}
}

// Client returns a new, real client that reaches this registry and nothing else.
func (r *Registry) Client(opts ...registryclient.Option) *registryclient.Client {
	return must(registryclient.New(append([]registryclient.Option{registryclient.WithTransport(r.Transport())}, opts...)...))
}

// Transport returns a transport that reaches this registry, and nothing else, with no socket.
func (r *Registry) Transport() http.RoundTripper { return transport{r} }

// AddHost makes host[:port] exist, so that it answers "not found". Naming a host in any other
// method does so too.
func (r *Registry) AddHost(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host(parseHost(name))
}

// AddManifest stores any bytes as a manifest, for the shapes that [Registry.AddImage] and
// [Registry.AddIndex] do not make. ref is a repository, with a tag to set or without.
func (r *Registry) AddManifest(ref, mediaType string, raw []byte) ocispec.Descriptor {
	n := parseName(ref)
	d := digest.FromBytes(raw)
	if n.digest != "" {
		panic("fake: " + ref + " has a digest, which only the content can decide")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	repo := r.repository(n)
	repo.manifests[d] = storedManifest{mediaType, append([]byte(nil), raw...)}
	if n.tag != "" {
		repo.tags[n.tag] = d
	}
	return ocispec.Descriptor{MediaType: mediaType, Digest: d, Size: int64(len(raw))}
}

// AddBlob stores a blob in a repository.
func (r *Registry) AddBlob(repository, mediaType string, data []byte) ocispec.Descriptor {
	n := parseName(repository)
	d := digest.FromBytes(data)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.repository(n).blobs[d] = append([]byte(nil), data...)
	return ocispec.Descriptor{MediaType: mediaType, Digest: d, Size: int64(len(data))}
}

// Tag makes repository:tag name a manifest that the repository has. Adding an image under a tag
// moves the tag too.
func (r *Registry) Tag(ref string, d digest.Digest) {
	n := parseName(ref)
	r.mu.Lock()
	defer r.mu.Unlock()
	repo := r.repository(n)
	if _, ok := repo.manifests[d]; !ok || n.tag == "" {
		panic(fmt.Sprintf("fake: %s needs a tag, and a manifest %s", ref, d))
	}
	repo.tags[n.tag] = d
}

// Delete removes what ref names: a tag, the manifest (with its tags) or blob of a digest, or with
// neither a whole repository.
func (r *Registry) Delete(ref string) {
	n := parseName(ref)
	r.mu.Lock()
	defer r.mu.Unlock()
	repo := r.existing(n)
	before := repo.size()
	switch {
	case n.digest != "":
		delete(repo.manifests, n.digest)
		delete(repo.blobs, n.digest)
		maps.DeleteFunc(repo.tags, func(_ string, d digest.Digest) bool { return d == n.digest })
	case n.tag != "":
		delete(repo.tags, n.tag)
	default:
		delete(r.repositories, n.repository())
		return
	}
	if repo.size() == before {
		panic("fake: there is no " + ref)
	}
}

// Copy adds all of one repository to another, tags included, as a mirroring tool does.
func (r *Registry) Copy(fromRepository, toRepository string) {
	from, to := parseName(fromRepository), parseName(toRepository)
	if from.tag != "" || from.digest != "" || to.tag != "" || to.digest != "" {
		panic("fake: Copy takes repositories, without a tag or a digest")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	source, destination := r.existing(from), r.repository(to)
	maps.Copy(destination.tags, source.tags)
	maps.Copy(destination.manifests, source.manifests)
	maps.Copy(destination.blobs, source.blobs)
}

// RedirectBlobs makes a host answer requests for blobs with a redirect to a signed URL at
// storeHost. Like S3, the store refuses a request that has an Authorization header.
func (r *Registry) RedirectBlobs(registryHost, storeHost string) {
	registryHost, storeHost = parseHost(registryHost), parseHost(storeHost)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host(storeHost)
	r.host(registryHost).blobStore = storeHost
}

// Delay makes a host wait before each answer, as a distant one does.
func (r *Registry) Delay(hostName string, delay time.Duration) {
	hostName = parseHost(hostName)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host(hostName).delay = delay
}

func (r *Registry) host(name string) *host {
	if r.hosts[name] == nil {
		r.hosts[name] = &host{}
	}
	return r.hosts[name]
}

func (r *Registry) repository(n name) *repository {
	r.host(n.host)
	if r.repositories[n.repository()] == nil {
		r.repositories[n.repository()] = &repository{map[string]digest.Digest{}, map[digest.Digest]storedManifest{}, map[digest.Digest][]byte{}}
	}
	return r.repositories[n.repository()]
}

func (r *Registry) existing(n name) *repository {
	repo := r.repositories[n.repository()]
	if repo == nil {
		panic("fake: there is no repository " + n.repository())
	}
	return repo
}

func (r *repository) size() int { return len(r.tags) + len(r.manifests) + len(r.blobs) }

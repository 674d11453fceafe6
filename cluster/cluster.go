// Package cluster reads what an OpenShift cluster's objects say: how its nodes pull images, and what it runs. It
// imports nothing from Kubernetes, and contacts nothing. Module kube follows a live cluster with it.
//
// It reads the mirror sets, the Image and Proxy objects with their CA ConfigMaps, the global pull secret,
// ClusterImagePolicies, signature ConfigMaps, the ClusterVersion, Nodes, Subscriptions, ClusterServiceVersions,
// CatalogSources and the UpdateService. It skips every other kind.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// Cluster is what some objects say. Do not change it: use [Cluster.Apply].
type Cluster struct {
	// Rules are from the mirror sets and the Image object.
	Rules *mirror.Set
	// Trust has the CAs of the Image and Proxy objects, and the installation's additionalTrustBundle.
	Trust registryclient.Trust
	// Proxy is nil if there is none.
	Proxy *registryclient.Proxy
	// PullSecret is the global one, or nil if it was not given.
	PullSecret []byte
	// Platforms are those of the nodes, sorted.
	Platforms []ocispec.Platform
	// Version is nil if there is no ClusterVersion.
	Version *Version
	// IsInstall says that there is an install-config.yaml, and no ClusterVersion.
	IsInstall bool

	// Subscriptions, Operators and CatalogSources are sorted by namespace and name.
	Subscriptions  []Subscription
	Operators      []Operator
	CatalogSources []CatalogSource
	// UpdateService is nil if there is none.
	UpdateService *UpdateService

	// Warnings name what was left out, or was named and not given. They are safe to print.
	Warnings []string
	// Invalid says which settings lack something because an object is bad. Each error is among the warnings.
	Invalid struct{ Rules, Trust, Proxy, PullSecret error }

	objects       objects
	imagePolicies []byte
	signatures    signing.ConfigMaps
}

// Load reads what "oc get -o yaml" or "-o json" prints, manifests, and install-config.yaml. A path may also be a
// directory of those, or a must-gather. A later object replaces an earlier one of the same kind, namespace and name.
//
// It is an error if a path holds no Kubernetes object, or does not parse. An object that is bad is only a warning.
func Load(paths ...string) (*Cluster, error) {
	var found objects
	for _, path := range paths {
		if err := found.addPath(path); err != nil {
			return nil, err
		}
	}
	return found.interpret(), nil
}

// Read is [Load] for a stream.
func Read(stream io.Reader) (*Cluster, error) {
	var found objects
	if err := found.addStream(stream); err != nil {
		return nil, err
	}
	return found.interpret(), nil
}

// FromObjects reads objects that an operator has listed: typed or unstructured, single objects or lists, with or
// without their kind.
func FromObjects[T any](given ...T) (*Cluster, error) {
	list, err := sitefile.FromGo(given)
	if err != nil {
		return nil, err
	}
	var found objects
	for _, value := range list.Objects() {
		found.add(value)
	}
	return found.interpret(), nil
}

// Apply returns the cluster as it will be once more's objects have replaced those of the same kind, namespace and
// name. c may be nil.
func (c *Cluster) Apply(more *Cluster) *Cluster {
	var all objects
	for _, each := range []*Cluster{c, more} {
		if each != nil {
			all.merge(each.objects)
		}
	}
	return all.interpret()
}

// ClientOptions returns the rules, the trust and the proxy, for [registryclient.New]. The pull secret is not among
// them, since it would serve every tenant.
func (c *Cluster) ClientOptions() []registryclient.Option {
	return []registryclient.Option{registryclient.WithMirrors(c.Rules), registryclient.WithTrust(c.Trust), registryclient.WithProxies(c.Proxy)}
}

// CheckOptions returns the options that make [release.Check] judge as the cluster's nodes would. Give the check
// c.Rules and c.PullSecret too.
func (c *Cluster) CheckOptions() release.CheckOptions {
	nodes := &release.Nodes{ImagePolicies: c.imagePolicies}
	if c.Version != nil {
		nodes.Release = c.Version.Image
	}
	return release.CheckOptions{Platforms: slices.Clone(c.Platforms), Nodes: nodes}
}

// Signatures returns the OpenPGP signatures of a release that the cluster-version operator would find in ConfigMaps.
// They are not verified: this makes a Cluster a Store for package signature.
func (c *Cluster) Signatures(ctx context.Context, d digest.Digest) ([][]byte, error) {
	return c.signatures.Signatures(ctx, d)
}

// ConfigMapNames returns the ConfigMaps in openshift-config that Trust is made from, whether or not they were given.
func (c *Cluster) ConfigMapNames() []string {
	names := []string{c.objects.hostCAsName(), c.objects.proxyCAName()}
	if len(c.objects.of(proxyKind)) > 0 {
		names = append(names, userCAs)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func (found objects) interpret() *Cluster {
	c := &Cluster{objects: found, Warnings: slices.Clone(found.warnings)}
	c.readVersion()
	c.readRules()
	c.readTrust()
	c.readProxy()
	c.readPullSecret()
	c.readPolicies()
	c.readSignatures()
	c.readPlatforms()
	c.readOperators()
	return c
}

// warn records a warning about an object, and returns it as an error.
func (c *Cluster) warn(about object, format string, args ...any) error {
	text := about.String() + ": " + printable.Text(fmt.Sprintf(format, args...))
	c.Warnings = append(c.Warnings, text)
	return errors.New(text)
}

// decodeAll yields each object of a kind as a T, and warns of those that do not have its shape.
func decodeAll[T any](c *Cluster, k *kind) iter.Seq2[object, T] {
	return func(yield func(object, T) bool) {
		for _, o := range c.objects.of(k) {
			decoded, err := sitefile.Decode[T](o.Value)
			if err != nil {
				_ = c.warn(o, "it is left out, since %v", err)
			} else if !yield(o, decoded) {
				return
			}
		}
	}
}

package mirror

import (
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// Reader reads rules like this package's functions of the same names, and also collects a warning for each thing
// that looks like a rule but is not applied. Show the warnings to whoever wrote the rules. The zero value is ready
// to use.
type Reader struct {
	// Warnings accumulates the warnings of every call so far, including calls that failed.
	Warnings []Warning
}

// Warning is something in a file or an object that has no effect, though it looks as if it should.
type Warning struct {
	// File is its path, or empty if the rules did not come from [Reader.Load].
	File string
	// Text names the object and the key, and says what is wrong. It is safe to print.
	Text string
	// ShortNames says that it matters only for image names without a host.
	ShortNames bool
}

// String returns the file and the text.
func (w Warning) String() string {
	if w.File == "" {
		return w.Text
	}
	return printable.Text(w.File) + ": " + w.Text
}

// Parse reads rules in any of these formats, which it tells apart by content:
//
//   - ImageDigestMirrorSet, ImageTagMirrorSet, ImageContentSourcePolicy and HostedCluster objects,
//     in YAML or JSON: several documents, in lists, and among unrelated objects
//   - the cluster's Image object, with its blocked and insecure registries
//   - install-config.yaml, whole or the fragment that "oc adm release mirror" prints
//   - registries.conf, version 1 or 2
//   - any of those as a value of a ConfigMap, and a registries.conf in a MachineConfig
//
// Data in none of them, or over 16 MiB, is an error, and so is a fault that a cluster would refuse.
// Other faults cost only the rule that has them: use a [Reader] to learn of those.
func Parse(data []byte) ([]Rule, error) { return new(Reader).Parse(data) }

// Parse is [Parse] with warnings.
func (r *Reader) Parse(data []byte) ([]Rule, error) {
	c := &collector{reader: r}
	return c.result(c.inFile("").addFile(data))
}

// FromObjects returns the rules in the Kubernetes objects that an operator has listed: typed or
// unstructured, single objects or lists, with or without their kind. It takes whatever marshals
// to the JSON that [Parse] reads, and skips objects that hold no rules.
func FromObjects[T any](objects ...T) ([]Rule, error) {
	return new(Reader).FromObjects(objects)
}

// FromObjects is [FromObjects] with warnings. An argument may also be a slice of objects.
func (r *Reader) FromObjects(objects ...any) ([]Rule, error) {
	c := &collector{reader: r}
	list, err := sitefile.FromGo(objects)
	if err == nil {
		err = c.inFile("").addObjects(list)
	}
	return c.result(err)
}

package release

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release/internal/stamp"
)

// ErrNoCommand means that a release has no such program, or none for the platform.
var ErrNoCommand = errclass.New("NoCommand", "no such command")

// Command is a program to take out of a release.
type Command struct {
	// Name is such as "oc", "oc.rhel9", "openshift-install", "openshift-baremetal-install" or "ccoctl".
	Name string
	// Platform is where it is to run. The default is this machine's.
	Platform ocispec.Platform
	// Progress, if set, is called as layers are downloaded. The total grows if another layer is needed.
	Progress func(done, total int64)
}

// Extracted is a program that has been written.
type Extracted struct {
	// Path is where the program was written.
	Path string
	// Warnings say what keeps it from working as it is. They are safe to print.
	Warnings []string
}

// ExtractCommand writes one of a release's programs into dir, as "oc adm release extract --command" does:
// oc is stamped with the release's version, and an installer with its image and architecture too. The
// file is named for the command, less any .rhelN, and appears only once its layer has been verified.
//
// r must come from a provider like p, and opts apply to the look-up of the component that has the program.
func (p *Provider) ExtractCommand(ctx context.Context, r *Release, pullSecret []byte, command Command, dir string, opts ...metadata.Option) (*Extracted, error) {
	target := oci.NormalizePlatform(ocispec.Platform{OS: cmp.Or(command.Platform.OS, runtime.GOOS), Architecture: cmp.Or(command.Platform.Architecture, runtime.GOARCH)})
	program, within, err := r.findProgram(command.Name, target)
	if err == nil && osAndArchitecture(within) != osAndArchitecture(r.Image.Config.Platform) {
		r, err = p.Lookup(ctx, r.Ref().String(), pullSecret, append(slices.Clip(opts), metadata.ForPlatform(within))...)
	}
	if err != nil {
		return nil, err
	}
	stamps, err := r.stampsFor(program)
	if err != nil {
		return nil, err
	}
	image, err := p.componentImage(ctx, r, program.component, pullSecret, opts)
	if err != nil {
		return nil, err
	}

	name, _, _ := strings.Cut(command.Name, ".")
	var notFound []stamp.Stamp
	err = layers.ExtractProgram(ctx, layers.WithProgress(image, command.Progress), program.path, dir, name, func(w io.Writer, content io.Reader) (err error) {
		notFound, err = stamp.Copy(w, content, stamps)
		return err
	})
	if layers.IsNoFile(err) {
		return nil, r.errorf(ErrNoCommand, "its component %s has no /%s, so it has no %s for %s; its components may have %s",
			program.component, program.path, command.Name, oci.FormatPlatform(target), r.commands())
	} else if err != nil {
		return nil, err
	}

	extracted := &Extracted{Path: filepath.Join(dir, name)}
	for _, s := range notFound {
		extracted.Warnings = append(extracted.Warnings, fmt.Sprintf("%s has no place for the release's %s, and is not stamped with it", name, s.What))
	}
	if target.OS == "darwin" && target.Architecture == "arm64" && len(notFound) < len(stamps) {
		extracted.Warnings = append(extracted.Warnings,
			"stamping breaks the program's code signature, so macOS will not run it until you do: codesign --force --sign - "+printable.ShellWord(extracted.Path))
	}
	return extracted, nil
}

func (r *Release) stampsFor(program program) (stamps []stamp.Stamp, err error) {
	built := r.Image.Config.Platform
	architecture := built.OS + "/" + built.Architecture
	if r.Image.Index != nil {
		architecture = "multi (" + architecture + ")"
	}
	values := map[stamp.Marker]string{stamp.Image: r.Ref().String(), stamp.Version: r.Version(), stamp.Architecture: architecture}
	for _, marker := range program.markers {
		s := stamp.Stamp{Marker: marker, Value: values[marker]}
		if err := s.Check(); err != nil {
			return nil, r.errorf(metadata.ErrInvalidContent, "%v", err)
		}
		stamps = append(stamps, s)
	}
	return stamps, nil
}

// componentImage returns a component's image. From an index it picks the release's platform. A single image is
// returned whatever its platform.
func (p *Provider) componentImage(ctx context.Context, r *Release, name string, pullSecret []byte, opts []metadata.Option) (*metadata.Image, error) {
	imageRef := r.ComponentImages()[name]
	opts = append(slices.Clip(opts), func(o *metadata.Options) { o.Platform = nil })
	named, err := p.images.GetManifest(ctx, imageRef, pullSecret, opts...)
	if err != nil {
		return nil, err
	}
	if named.IsIndex() {
		opts = append(opts, metadata.ForPlatform(r.Image.Config.Platform))
	}
	return p.images.GetMetadata(ctx, imageRef, pullSecret, opts...)
}

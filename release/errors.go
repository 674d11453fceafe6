package release

import (
	"errors"
	"fmt"

	"github.com/releasemeta/releasemeta/metadata"
)

// about returns an error as a [*metadata.Error] for an image.
func about(imageRef string, err error) *metadata.Error {
	typed, ok := errors.AsType[*metadata.Error](err)
	if !ok {
		return &metadata.Error{Ref: imageRef, Err: err}
	}
	own := *typed // Other callers may have been given the same one.
	own.Ref = imageRef
	return &own
}

func (r *Release) errorf(class error, format string, args ...any) error {
	return &metadata.Error{Ref: r.Image.Manifest.Ref.String(), Err: class, Detail: fmt.Sprintf(format, args...)}
}

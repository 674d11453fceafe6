package metadata

import (
	"errors"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
)

// maxReferenceLength is more than the longest host, path, tag and digest together.
const maxReferenceLength = 1024

// Reference names an image: registry/repository[:tag][@digest].
type Reference struct {
	// Registry is host[:port], with an IPv6 address in brackets. Repository is the path after it.
	Registry, Repository, Tag string
	// Digest takes precedence over Tag when both are set.
	Digest digest.Digest
}

// ParseReference parses an image reference as container runtimes do: the default registry is
// docker.io, and the default tag is latest. Its error is an [*Error] for [ErrInvalidReference].
func ParseReference(s string) (Reference, error) {
	ref, err := parseReference(s)
	if err != nil {
		return Reference{}, &Error{Ref: address.Redact(s), Err: ErrInvalidReference, Detail: err.Error()}
	}
	return ref, nil
}

func parseReference(s string) (Reference, error) {
	if len(s) > maxReferenceLength {
		return Reference{}, errors.New("it is too long")
	}
	if strings.HasPrefix(s, "sha") && digest.Digest(s).Validate() == nil { // It would pass as the tag of an image called sha256.
		return Reference{}, errors.New("a digest needs a name before it, as in NAME@DIGEST")
	}
	named, err := reference.ParseNormalizedNamed(s)
	if err != nil {
		return Reference{}, explainSyntax(s, err)
	}
	named = reference.TagNameOnly(named)
	ref := Reference{Registry: reference.Domain(named), Repository: reference.Path(named)}
	if tagged, ok := named.(reference.Tagged); ok {
		ref.Tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		ref.Digest = digested.Digest()
	}
	return ref, address.CheckHost(ref.Registry)
}

// explainSyntax names the cause, where the grammar only says "invalid reference format" or
// repeats the input, which may hold a password.
func explainSyntax(s string, err error) error {
	name, digestText, hasDigest := strings.Cut(s, "@")
	host, path, hasPath := strings.Cut(name, "/")
	if !hasPath || !strings.ContainsAny(host, ".:") {
		host, path = "localhost", name
	}
	path, _, _ = strings.Cut(path, ":")
	hostErr := address.CheckHost(host)
	switch {
	case s == "":
		return errors.New("it is empty")
	case strings.ContainsAny(s, " \t\r\n"):
		return errors.New("it has white space")
	case strings.Contains(s, "://"):
		return errors.New("it must not have a scheme")
	case address.Redact(s) != s:
		return errors.New("a login belongs in the pull secret")
	case hostErr != nil:
		return hostErr
	case hasDigest && digest.Digest(digestText).Validate() != nil:
		return errors.New("the digest is not sha256, sha384 or sha512 with all its lower-case hex digits")
	case errors.Is(err, reference.ErrNameTooLong):
		return errors.New("the repository name is over 255 characters")
	case path != strings.ToLower(path):
		return errors.New("the repository name must be lower case")
	}
	return errors.New("want [host[:port]/]repository[:tag][@digest]")
}

// Name returns registry/repository, with no tag or digest.
func (r Reference) Name() string {
	return Reference{Registry: r.Registry, Repository: r.Repository}.String()
}

// String returns the reference in full. [ParseReference] reads it back.
func (r Reference) String() string {
	var slash, colon, at string
	if r.Registry != "" {
		slash = "/"
	}
	if r.Tag != "" {
		colon = ":"
	}
	if r.Digest != "" {
		at = "@"
	}
	return r.Registry + slash + r.Repository + colon + r.Tag + at + string(r.Digest)
}

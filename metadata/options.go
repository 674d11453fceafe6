package metadata

import ocispec "github.com/opencontainers/image-spec/specs-go/v1"

// An Option changes one call to an [ImageMetadataProvider].
type Option func(*Options)

// Options is what a call's options add up to. It is for implementers of [ImageMetadataProvider].
type Options struct {
	// Platform is the argument of [ForPlatform], or nil.
	Platform *ocispec.Platform
	// Fresh, Direct and CacheAbsence say whether the options of those names were given.
	Fresh, Direct, CacheAbsence bool
	// Insecure, beside Direct, lets the named place be reached with unverified TLS or plain HTTP. It is
	// how a caller with mirror rules of its own, such as release.Check, passes on what they declare.
	Insecure bool
}

// NewOptions applies opts in order.
func NewOptions(opts ...Option) Options {
	if len(opts) == 0 {
		return Options{} // Below, options escapes to the heap.
	}
	var options Options
	for _, apply := range opts {
		if apply != nil {
			apply(&options)
		}
	}
	return options
}

// ForPlatform picks the image for one platform; an empty OS means Linux. It is strict, for a single
// image too: an older variant may be picked, but never another architecture.
func ForPlatform(platform ocispec.Platform) Option {
	return func(o *Options) { o.Platform = &platform }
}

// Fresh asks the registry now, about every part of the answer. The answer is never stale.
func Fresh() Option {
	return func(o *Options) { o.Fresh = true }
}

// Direct asks the place that the reference names, and applies no mirror rule.
func Direct() Option {
	return func(o *Options) { o.Direct = true }
}

// CacheAbsence is for an image that may well not exist. If no place has it or lets the caller read it, that
// answer is cached as others are, for calls with this option. By default a failure is never cached.
func CacheAbsence() Option {
	return func(o *Options) { o.CacheAbsence = true }
}

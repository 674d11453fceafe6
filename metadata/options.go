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
	// Insecure, together with Direct, allows unverified TLS or plain HTTP to the named registry. A caller that
	// applies mirror rules itself, such as release.Check, sets it when those rules declare the registry insecure.
	Insecure bool
	// AnyPlatform says whether that option was given.
	AnyPlatform bool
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

// AnyPlatform is for reading what every platform's image has, such as a label or a catalog. It takes the default
// platform's image if that is there, and otherwise the first that is. [ForPlatform] outranks it.
func AnyPlatform() Option {
	return func(o *Options) { o.AnyPlatform = true }
}

// Fresh bypasses the cache: every part of the result is checked with the registry now, and is never stale.
func Fresh() Option {
	return func(o *Options) { o.Fresh = true }
}

// Direct asks the place that the reference names, and applies no mirror rule.
func Direct() Option {
	return func(o *Options) { o.Direct = true }
}

// CacheAbsence turns on negative caching, for an image that may well not exist. If no place has the image or lets
// the caller read it, that failure is cached like a success, for calls with this option. By default a failure is
// never cached.
func CacheAbsence() Option {
	return func(o *Options) { o.CacheAbsence = true }
}

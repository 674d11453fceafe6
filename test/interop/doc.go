// Package interop tests the library against the real programs that it must agree with:
// docker-registry, skopeo and oc. Its tests need the build tag "interop" and those programs on
// PATH, and fail without them. Everything they start listens on loopback.
package interop

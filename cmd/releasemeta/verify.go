package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/signature"
)

type verifyJSON struct {
	// Status is verified, unsigned, untrusted or unknown.
	Status     string          `json:"status"`
	Image      string          `json:"image"`
	Digest     digest.Digest   `json:"digest,omitempty"`
	Signatures []signatureJSON `json:"signatures"`
	Error      string          `json:"error,omitempty"`
}

type signatureJSON struct {
	Kind     signature.Kind `json:"kind"`
	Digest   digest.Digest  `json:"digest"`
	Key      string         `json:"key"`
	Identity string         `json:"identity"`
}

func (a *app) verifyCommand() *cobra.Command {
	var keyFiles, stores []string
	command := &cobra.Command{
		Use:   "verify REF",
		Short: "Verify an image's OpenPGP or sigstore signatures",
		Long: `Verify a release's OpenPGP signature as the cluster-version operator does, or an image's
sigstore signatures as a node does: the keys decide which. Without --key, Red Hat's keys are
taken from the release itself, and known by their fingerprints.
REF may be a version, such as 4.18.3 or 4.18.3-multi.

Exit status: 0 verified, 3 not signed, or not by a trusted key, 1 it could not tell.`,
		Example: `  releasemeta verify 4.18.3 --mirrors cluster-resources/ --signatures cluster-resources/
  releasemeta verify 4.18.3 --from /media/drive
  releasemeta verify mirror.lab:5000/team/app:v2 --key cosign.pub`,
	}
	command.Flags().StringArrayVar(&keyFiles, "key", nil,
		"`FILE` with OpenPGP keys, the verification ConfigMap, a PEM public key or a ClusterImagePolicy (repeatable)")
	command.Flags().StringArrayVar(&stores, "signatures", nil, "`FILE|DIR|URL` with OpenPGP signatures: ConfigMaps or a signature store (repeatable)")
	return a.leaf(command, func(ctx context.Context, args []string) (err error) {
		options := signature.Options{Platforms: a.platforms}
		if len(keyFiles) > 0 {
			if options.Keys, err = signature.LoadKeys(keyFiles...); err != nil {
				return badInput("--key: %w", err)
			}
		}
		client, err := a.flags.newStoreClient()
		if err != nil {
			return err
		}
		defer client.CloseIdleConnections()
		if a.disk != nil {
			options.Stores = append(options.Stores, a.disk)
		}
		for _, name := range stores {
			store, err := a.openStore(name, client)
			if err != nil {
				return badInput("--signatures: %w", err)
			}
			options.Stores = append(options.Stores, store)
		}
		result, err := a.verify(ctx, args[0], options)
		return a.reportVerdict(args[0], result, err)
	}, takesVersion, takesPlatforms)
}

// verify first reads the release, if its version must be checked or its keys are needed.
func (a *app) verify(ctx context.Context, imageRef string, options signature.Options) (*signature.Result, error) {
	version := a.versions[imageRef]
	if version == "" && options.Keys != nil {
		return signature.Verify(ctx, a.images, imageRef, a.pullSecret, options)
	}
	r, err := resolve.AnyPlatform(ctx, a.images, release.New(a.images).Lookup, imageRef, a.pullSecret, a.forPlatform()...)
	switch {
	case errors.Is(err, release.ErrNotRelease) && options.Keys == nil:
		return nil, fmt.Errorf("%w (only a release has keys of its own: give one with --key)", err)
	case err != nil:
		return nil, err
	}
	if err := untrustedIfWrong(r, version); err != nil {
		return nil, err
	}
	if r.Image.Index == nil && version != "" {
		for _, warning := range payload.TagWarnings(r.Tag(), r.Image.Config.Platform, r.DeclaresMulti()) {
			a.warn(warning)
		}
	}
	if options.Keys == nil {
		manifests, err := r.Manifests(ctx)
		if err != nil {
			return nil, err
		}
		if options.Keys, err = signature.ReleaseKeys(manifests); err != nil {
			return nil, fmt.Errorf("%s: %w (give the key that you trust with --key)", imageRef, err)
		}
	}
	// By digest, so that what is verified is what was read.
	result, err := signature.Verify(ctx, a.images, r.Ref().String(), a.pullSecret, options)
	if err != nil {
		return nil, err
	}
	return result, a.checkOtherPlatforms(ctx, r, version, result)
}

func untrustedIfWrong(r *release.Release, version string) error {
	if err := wrongVersion(r, version); err != nil {
		return fmt.Errorf("%w: %w", signature.ErrUntrusted, err)
	}
	return nil
}

// checkOtherPlatforms checks the version of each platform's image, unless the index itself was signed. Sigstore
// signatures are verified for each image, so an index could list an older release's signed image beside the right
// one.
func (a *app) checkOtherPlatforms(ctx context.Context, read *release.Release, version string, verified *signature.Result) error {
	if version == "" || slices.ContainsFunc(verified.Signatures, func(s signature.Signature) bool { return s.Digest == verified.Digest }) {
		return nil
	}
	releases, image := release.New(a.images), read.Ref()
	for _, s := range verified.Signatures {
		if s.Digest == read.Digest() {
			continue
		}
		image.Digest = s.Digest
		other, err := releases.Lookup(ctx, image.String(), a.pullSecret)
		if err != nil {
			return err
		}
		if err := untrustedIfWrong(other, version); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) reportVerdict(imageRef string, result *signature.Result, err error) error {
	out, status := verifyJSON{Image: imageRef, Signatures: []signatureJSON{}}, exitNegative
	switch {
	case err == nil:
		out.Status, out.Digest, status = "verified", result.Digest, exitSuccess
		for _, s := range result.Signatures {
			out.Signatures = append(out.Signatures, signatureJSON(s))
		}
	case exitStatus(err) == exitUsage:
		return err
	case errors.Is(err, signature.ErrNoStore):
		out.Status, out.Error = "unsigned", describeError(err)+" (say where the signatures are with --signatures)"
	case errors.Is(err, signature.ErrUnsigned):
		out.Status, out.Error = "unsigned", describeError(err)
	case errors.Is(err, signature.ErrUntrusted):
		out.Status, out.Error = "untrusted", describeError(err)
	default:
		out.Status, out.Error, status = "unknown", describeError(err), exitFailed
	}

	if a.wantsJSON() {
		err = printJSON(a.stdout, out)
	} else {
		err = describeVerdict(out).print(a.stdout)
	}
	if err != nil || status == exitSuccess {
		return err
	}
	return reported{status}
}

func describeVerdict(verdict verifyJSON) *report {
	var out report
	if verdict.Error != "" {
		out.row(verdict.Status + ": " + verdict.Error)
		return &out
	}
	out.row("verified: " + verdict.Image)
	out.row("  Digest:", string(verdict.Digest))
	for _, s := range verdict.Signatures {
		out.row("  Signed:", fmt.Sprintf("%s, by the %s key %s", s.Identity, s.Kind, s.Key))
	}
	return &out
}

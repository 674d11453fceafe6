package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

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
		if a.disk != nil {
			options.Stores = append(options.Stores, a.disk)
		}
		if len(a.flags.clusters) > 0 {
			options.Stores = append(options.Stores, a.cluster)
		}
		for _, name := range stores {
			store, err := a.openStore(name)
			if err != nil {
				return badInput("--signatures: %w", err)
			}
			options.Stores = append(options.Stores, store)
		}
		result, err := a.verify(ctx, args[0], options)
		return a.reportVerdict(args[0], result, err)
	}, takesVersion, takesPlatforms)
}

// openStore returns the signature store that one --signatures names.
func (a *app) openStore(name string) (signature.Store, error) {
	if path := strings.TrimPrefix(name, "file://"); !strings.Contains(path, "://") {
		return signature.LoadStore(path)
	}
	if a.disk != nil {
		return nil, errors.New("with --from nothing uses the network, so want a file or a directory")
	}
	return signature.URLStore(name, &http.Client{Transport: a.transport, Timeout: 30 * time.Second})
}

// verify takes the image for a release if it was named by its version, or if its own keys are needed.
func (a *app) verify(ctx context.Context, imageRef string, options signature.Options) (*signature.Result, error) {
	version := a.versions[imageRef]
	if version == "" && options.Keys != nil {
		return signature.Verify(ctx, a.images, imageRef, a.pullSecret, options)
	}
	result, err := signature.VerifyRelease(ctx, a.images, imageRef, a.pullSecret, signature.ReleaseOptions{Options: options, Version: version, Warn: a.warn})
	if errors.Is(err, release.ErrNotRelease) && options.Keys == nil {
		err = fmt.Errorf("%w (only a release has keys of its own: give one with --key)", err)
	}
	return result, err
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

	if err := printResult(a, out, describeVerdict(out)); err != nil || status == exitSuccess {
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

package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/releasemeta/releasemeta/metadata"
)

// flags are those that every command takes.
type flags struct {
	from              []string
	clusters          []string
	mirrors           []string
	mirrorTags        bool
	registryOverrides []string
	registryConfigs   []string
	caFiles           []string
	certsDirs         []string
	insecureHosts     []string
	platforms         []string
	timeout           time.Duration
	output            string
	verbose           bool
	// concurrency is a flag of the checks alone, but the client that every command sets up must allow for it.
	concurrency concurrency
	// applied is preflight's alone, but the client must have those objects' settings.
	applied []string
}

// maxConcurrency is far more than a registry will serve at once, and well within the usual limit on open files.
const maxConcurrency = 512

// concurrency is a [pflag.Value]. It is 0 until it is set.
type concurrency int

func (c *concurrency) String() string { return strconv.Itoa(int(*c)) }
func (c *concurrency) Type() string   { return "int" }

func (c *concurrency) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > maxConcurrency {
		return fmt.Errorf("want a number from 1 to %d", maxConcurrency)
	}
	*c = concurrency(n)
	return nil
}

func (f *flags) addTo(root *cobra.Command) {
	set := root.PersistentFlags()
	set.StringArrayVar(&f.mirrors, "mirrors", nil,
		"`FILE` or directory of mirror rules: mirror sets, install-config.yaml, a HostedCluster or registries.conf (repeatable)")
	set.StringArrayVar(&f.clusters, "cluster", nil,
		"take rules, policies, logins, CAs, proxy and architectures from a cluster's objects: a `FILE|DIR|-` from oc get, a must-gather or install-config.yaml (repeatable)")
	set.StringArrayVar(&f.from, "from", nil,
		"read images from this `FILE|DIR` and not the network: oc-mirror's archives, a registry's storage, oc's --to-dir or an OCI layout (repeatable)")
	set.BoolVar(&f.mirrorTags, "mirror-tags", false, "look for tags in digest-only mirrors too")
	set.StringArrayVar(&f.registryOverrides, "registry-overrides", nil, "forced rewrites with no fallback: a `LIST` of SOURCE=DESTINATION, with commas")
	set.StringArrayVarP(&f.registryConfigs, "registry-config", "a", nil,
		"`FILE` with a pull secret, a Secret manifest or an install-config.yaml (repeatable; default: your podman and Docker logins)")
	set.StringArrayVar(&f.caFiles, "ca-file", nil, "`FILE` of PEM certificates, or an install-config.yaml, to trust beside the system's (repeatable)")
	set.StringArrayVar(&f.certsDirs, "certs-dir", nil, "`DIR` like /etc/containers/certs.d, with certificates by host (repeatable)")
	set.StringSliceVar(&f.insecureHosts, "insecure-host", nil, "`HOST[:PORT]` to reach with unverified TLS or plain HTTP (repeatable)")
	set.StringSliceVar(&f.platforms, "platform", nil, "`PLATFORM` to pick, such as linux/arm64 or aarch64 (repeatable for the checks and verify)")
	set.DurationVar(&f.timeout, "timeout", 0, "give up after this `DURATION`, such as 30s (default: only when registries fall silent)")
	set.StringVarP(&f.output, "output", "o", "text", "`FORMAT` of the result: text or json")
	set.BoolVarP(&f.verbose, "verbose", "v", false, "explain each choice of mirror on standard error")

	root.SetFlagErrorFunc(pointToOurFlag)

	complete := func(flag string, values ...string) {
		cobra.CheckErr(root.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
	}
	complete("output", "text", "json")
	complete("platform", "linux/amd64", "linux/arm64", "linux/ppc64le", "linux/s390x")
}

func (f *flags) parsePlatforms() ([]ocispec.Platform, error) {
	var platforms []ocispec.Platform
	for _, text := range f.platforms {
		platform, err := metadata.ParsePlatform(text)
		if err != nil {
			return nil, badInput("--platform: %w", err)
		}
		platforms = append(platforms, platform)
	}
	return platforms, nil
}

// familiarFlags has what to use in place of oc's and skopeo's flags.
var familiarFlags = map[string]string{ //nolint:gosec // Names of flags, not credentials.
	"idms-file": "--mirrors FILE", "icsp-file": "--mirrors FILE", "registries-conf": "--mirrors FILE",
	"authfile": "--registry-config FILE", "creds": "--registry-config FILE",
	"filter-by-os": "--platform OS/ARCH", "override-arch": "--platform ARCH", "override-os": "--platform OS/ARCH",
	"insecure": "--insecure-host HOST[:PORT]", "tls-verify": "--insecure-host HOST[:PORT]",
	"certificate-authority": "--ca-file FILE", "cert-dir": "--certs-dir DIR",
}

func pointToOurFlag(_ *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && familiarFlags[unknown.GetSpecifiedName()] != "" {
		return fmt.Errorf("%w: use %s", err, familiarFlags[unknown.GetSpecifiedName()])
	}
	return err
}

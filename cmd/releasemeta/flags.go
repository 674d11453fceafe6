package main

import (
	"log/slog"
	"os"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/internal/userfile"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

const maxCAFileSize = 16 << 20

// flags are those that every command takes.
type flags struct {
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
}

func (f *flags) addTo(root *cobra.Command) {
	set := root.PersistentFlags()
	set.StringArrayVar(&f.mirrors, "mirrors", nil,
		"`FILE` or directory of mirror rules: mirror sets, install-config.yaml, a HostedCluster or registries.conf (repeatable)")
	set.BoolVar(&f.mirrorTags, "mirror-tags", false, "look for tags in digest-only mirrors too")
	set.StringArrayVar(&f.registryOverrides, "registry-overrides", nil, "forced rewrites with no fallback, as `SOURCE=DESTINATION,...`")
	set.StringArrayVarP(&f.registryConfigs, "registry-config", "a", nil,
		"`FILE` with a pull secret or a Secret manifest (repeatable; default: your podman and Docker logins)")
	set.StringArrayVar(&f.caFiles, "ca-file", nil, "`FILE` of PEM certificates to trust beside the system's (repeatable)")
	set.StringArrayVar(&f.certsDirs, "certs-dir", nil, "`DIR` like /etc/containers/certs.d, with certificates by host (repeatable)")
	set.StringSliceVar(&f.insecureHosts, "insecure-host", nil, "`HOST[:PORT]` to reach with unverified TLS or plain HTTP (repeatable)")
	set.StringSliceVar(&f.platforms, "platform", nil, "`PLATFORM` to pick, such as linux/arm64 or aarch64 (repeatable for release check)")
	set.DurationVar(&f.timeout, "timeout", 0, "give up after this `DURATION`, such as 30s (default: only when registries fall silent)")
	set.StringVarP(&f.output, "output", "o", "text", "`FORMAT` of the result: text or json")
	set.BoolVarP(&f.verbose, "verbose", "v", false, "explain each choice of mirror on standard error")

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

func (f *flags) loadRules() (*mirror.Set, error) {
	rules, err := mirror.Load(f.mirrors...)
	if err != nil {
		return nil, badInput("--mirrors: %w", err)
	}
	for _, overrides := range f.registryOverrides {
		forced, err := mirror.ParseRegistryOverrides(overrides)
		if err != nil {
			return nil, badInput("--registry-overrides: %w", err)
		}
		rules = append(rules, forced...)
	}
	set, err := mirror.New(rules...)
	if err != nil {
		return nil, inputError{err}
	}
	if f.mirrorTags {
		set = set.WithTags()
	}
	return set, nil
}

func (f *flags) loadPullSecret() ([]byte, error) {
	var secrets [][]byte
	for _, path := range f.registryConfigs {
		data, err := userfile.Read(path, pullsecret.MaxFileSize)
		if err != nil {
			return nil, badInput("--registry-config: %w", err)
		}
		secret, err := pullsecret.FromFile(data)
		if err != nil {
			return nil, badInput("--registry-config: %s: %w: %w", path, metadata.ErrInvalidPullSecret, err)
		}
		secrets = append(secrets, secret)
	}
	return registryclient.MergePullSecrets(secrets...)
}

func (f *flags) newClient(rules *mirror.Set, logger *slog.Logger) (*registryclient.Client, error) {
	opts := []registryclient.Option{registryclient.WithMirrors(rules), registryclient.WithLogger(logger)}
	if len(f.registryConfigs) == 0 {
		opts = append(opts, registryclient.WithLocalLogins())
	}
	for _, path := range f.caFiles {
		pem, err := userfile.Read(path, maxCAFileSize)
		if err != nil {
			return nil, badInput("--ca-file: %w", err)
		}
		// A client of its own checks each file, so that the error can name it.
		if _, err := registryclient.New(registryclient.WithCABundle(pem)); err != nil || len(pem) == 0 || len(pem) > maxCAFileSize {
			return nil, badInput("--ca-file: %s is not a file of PEM certificates, of at most %d MiB", path, maxCAFileSize>>20)
		}
		opts = append(opts, registryclient.WithCABundle(pem))
	}
	for _, host := range f.insecureHosts {
		if err := address.CheckHost(host); err != nil {
			return nil, badInput("--insecure-host %q: %w", address.Redact(host), err)
		}
	}
	for _, dir := range f.certsDirs {
		if _, err := os.Stat(dir); err != nil {
			return nil, badInput("--certs-dir: %w", err)
		}
	}
	opts = append(opts, registryclient.WithTrust(registryclient.Trust{CertsDirs: f.certsDirs, InsecureHosts: f.insecureHosts}))
	client, err := registryclient.New(opts...)
	if err != nil {
		return nil, badInput("--certs-dir: %w", err) // All else has been checked.
	}
	return client, nil
}

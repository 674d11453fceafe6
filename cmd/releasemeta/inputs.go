package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

// loadObjects returns nil if there are no paths.
func (a *app) loadObjects(flag string, paths []string) (all *cluster.Cluster, err error) {
	for _, path := range paths {
		var more *cluster.Cluster
		if path != "-" {
			more, err = cluster.Load(path)
		} else if more, err = cluster.Read(a.stdin); err != nil {
			err = fmt.Errorf("standard input: %w", err)
		}
		if err != nil {
			return nil, badInput("%s: %w", flag, err)
		}
		all = all.Apply(more)
	}
	return all, nil
}

func (f *flags) loadRules(reader *mirror.Reader) ([]mirror.Rule, error) {
	rules, err := reader.Load(f.mirrors...)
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
	return rules, nil
}

func (f *flags) loadPullSecret(fromCluster []byte) ([]byte, error) {
	secrets := [][]byte{fromCluster}
	for _, path := range f.registryConfigs {
		secret, err := sitefile.Load(path, sitefile.MaxFileSize, registryclient.ParsePullSecretFile)
		if err != nil {
			return nil, badInput("--registry-config: %w", err)
		}
		secrets = append(secrets, secret)
	}
	return registryclient.MergePullSecrets(secrets...)
}

func (f *flags) newClient(site *cluster.Cluster, rules *mirror.Set, logger *slog.Logger) (*registryclient.Client, error) {
	opts := append(site.ClientOptions(), registryclient.WithMirrors(rules), registryclient.WithLogger(logger))
	if f.concurrency > 0 {
		// One pull secret gets half of a host's slots.
		opts = append(opts, registryclient.WithMaxRequestsPerHost(2*int(f.concurrency)))
	}
	if len(f.registryConfigs) == 0 && site.PullSecret == nil {
		opts = append(opts, registryclient.WithLocalLogins())
	}
	for _, path := range f.caFiles {
		pem, err := sitefile.ReadCertificates(path)
		if err != nil {
			return nil, badInput("--ca-file: %w", err)
		}
		opts = append(opts, registryclient.WithCABundle(pem))
	}
	if _, err := registryclient.New(registryclient.WithInsecureHosts(f.insecureHosts...)); err != nil {
		return nil, badInput("--insecure-host: %w", err)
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

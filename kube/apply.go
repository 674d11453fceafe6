package kube

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

// settings are what the client has been given. They are compared, since setting them drops its connections.
type settings struct {
	rules      []mirror.Rule
	trust      *registryclient.Trust
	proxy      *registryclient.Proxy
	pullSecret []byte
}

// apply updates each setting apart, so that a mistake in one does not hold up the others.
func (f *Follower) apply(s *snapshot) {
	before, invalid := f.inForce, s.cluster.Invalid
	var trustErr, proxyErr, rulesErr error
	ownErr := s.dropBadCAs(f.options.CAConfigMap.String())
	// The first trust has no good one before it, so it takes the CAs that are valid.
	if !s.unread.trust && (cmp.Or(invalid.Trust, ownErr) == nil || f.inForce.trust == nil) {
		trustErr = f.setTrust(s)
	}
	if !s.unread.proxy && invalid.Proxy == nil && !reflect.DeepEqual(s.cluster.Proxy, f.inForce.proxy) {
		if proxyErr = f.client.SetProxy(s.cluster.Proxy); proxyErr == nil {
			f.inForce.proxy = s.cluster.Proxy
		}
	}
	if !s.unread.pullSecret && invalid.PullSecret == nil {
		f.inForce.pullSecret = s.cluster.PullSecret
	}
	if !s.unread.rules && invalid.Rules == nil {
		rulesErr = f.setRules(s)
	}

	err := errors.Join(s.failure, f.watchErr, ownErr, invalid.Rules, invalid.Trust, invalid.Proxy, invalid.PullSecret, trustErr, proxyErr, rulesErr)
	f.log(s.cluster.Warnings, err)
	f.mu.Lock()
	f.err, f.pullSecret = err, f.inForce.pullSecret
	f.mu.Unlock()

	isFirst := !f.Ready() && cmp.Or(s.failure, invalid.Rules, rulesErr, invalid.Proxy, proxyErr) == nil
	if isFirst {
		close(f.ready)
	}
	if f.options.OnChange != nil && (isFirst || f.Ready() && !reflect.DeepEqual(before, f.inForce)) {
		f.options.OnChange()
	}
}

func (f *Follower) setRules(s *snapshot) error {
	rules := append(s.cluster.Rules.Rules(), f.options.Rules...)
	set, err := mirror.New(rules...)
	if err == nil {
		f.client.SetMirrors(set)
		f.inForce.rules = rules
	}
	return err
}

// everyHost is the key, in Options.CAConfigMap, that is no host.
const everyHost = "ca-bundle.crt"

// dropBadCAs fills validCAs.
func (s *snapshot) dropBadCAs(configMap string) (first error) {
	s.validCAs = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(s.ownCAs)) {
		one := registryclient.Trust{HostCABundles: map[string]string{key: s.ownCAs[key]}}
		if _, err := registryclient.New(registryclient.WithTrust(one)); err != nil {
			first = cmp.Or(first, fmt.Errorf("ConfigMap %s: %w", configMap, err))
		} else {
			s.validCAs[key] = s.ownCAs[key]
		}
	}
	return first
}

func (f *Follower) setTrust(s *snapshot) error {
	trust := f.options.Trust
	trust.CABundle = bytes.Join([][]byte{trust.CABundle, s.cluster.Trust.CABundle, []byte(s.validCAs[everyHost])}, []byte("\n"))
	trust.HostCABundles = map[string]string{}
	for _, byHost := range []map[string]string{f.options.Trust.HostCABundles, s.cluster.Trust.HostCABundles, s.validCAs} {
		for host, pem := range byHost {
			trust.HostCABundles[host] += pem + "\n"
		}
	}
	delete(trust.HostCABundles, everyHost)
	if reflect.DeepEqual(&trust, f.inForce.trust) {
		return nil
	}
	if err := f.client.SetTrust(trust); err != nil {
		return err
	}
	f.inForce.trust = &trust
	return nil
}

// log says only what the last reading did not.
func (f *Follower) log(warnings []string, err error) {
	said := slices.Clone(warnings)
	for _, warning := range warnings {
		if !slices.Contains(f.logged, warning) {
			f.options.Logger.Warn("Part of the cluster's settings has no effect", "warning", warning)
		}
	}
	if err != nil {
		said = append(said, "error: "+err.Error())
		if !slices.Contains(f.logged, "error: "+err.Error()) {
			f.options.Logger.Error("The registry client is not in step with the cluster", "error", err)
		}
	}
	f.logged = said
}

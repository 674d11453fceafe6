package cluster

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

const (
	pullSecretName = "pull-secret"
	// userCAs is where the installer puts additionalTrustBundle. Nodes trust it even if no object names it.
	userCAs        = "user-ca-bundle"
	bundleKey      = "ca-bundle.crt"
	signatureLabel = "release.openshift.io/verification-signatures"
)

// blanked and maskedLogin are what a must-gather has in place of a secret, and of a proxy's password.
var (
	blanked     = regexp.MustCompile(`^\d+ bytes long\s*$`)
	maskedLogin = regexp.MustCompile(`[:/](\*|%2A|X){3,}@`)
)

func (c *Cluster) installConfig() object { return c.objects.only(installConfigKind) }

func (c *Cluster) readRules() {
	all := slices.Concat(c.objects.of(digestMirrorSetKind), c.objects.of(tagMirrorSetKind), c.objects.of(sourcePolicyKind))
	if len(all) == 0 || c.Version == nil { // Otherwise the cluster's own have taken the place of those it was installed with.
		all = append(all, c.installConfig())
	}
	all = append(all, c.objects.only(imageKind))
	rulesOf := make([][]mirror.Rule, len(all))
	for i, o := range all {
		var reader mirror.Reader
		var err error
		if rulesOf[i], err = reader.FromObjects(o.Value); err != nil {
			c.Invalid.Rules = fmt.Errorf("an object is left out: %w", err) // The error names it.
			c.Warnings = append(c.Warnings, c.Invalid.Rules.Error())
		}
		for _, warning := range reader.Warnings {
			if !warning.ShortNames {
				c.Warnings = append(c.Warnings, warning.Text)
			}
		}
	}
	var err error
	if c.Rules, err = mirror.New(slices.Concat(rulesOf...)...); err == nil {
		return
	}
	for i, o := range all {
		if with, err := mirror.New(append(c.Rules.Rules(), rulesOf[i]...)...); err == nil {
			c.Rules = with
		} else {
			c.Invalid.Rules = c.warn(o, "it is left out, and keeps the cluster from applying any change to its rules: %v", err)
		}
	}
}

func (all objects) hostCAsName() string {
	return all.only(imageKind).Field("spec", "additionalTrustedCA", "name").Text()
}

func (all objects) proxyCAName() string {
	return all.only(proxyKind).Field("spec", "trustedCA", "name").Text()
}

// configMap returns one from openshift-config, and warns if another object names it and it was not given.
func (c *Cluster) configMap(name string, namedBy object) object {
	o, isGiven := c.objects.byKey[objectKey{configMapKind, configNamespace, name}]
	if !isGiven && name != "" && namedBy.IsSet() {
		_ = c.warn(namedBy, "its CAs are in the ConfigMap %s/%s, which was not given", configNamespace, name)
	}
	return o
}

func (c *Cluster) readTrust() {
	isValid := func(in object, trust registryclient.Trust) bool {
		_, err := registryclient.New(registryclient.WithTrust(trust))
		if err != nil {
			c.Invalid.Trust = c.warn(in, "%v", err)
		}
		return err == nil
	}
	addBundle := func(in object, pem sitefile.Value) {
		if !pem.IsSet() && in.kind == configMapKind {
			c.Invalid.Trust = c.warn(in, "it has no key %s", bundleKey)
		}
		if pem.IsSet() && isValid(in, registryclient.Trust{CABundle: []byte(pem.Text())}) {
			c.Trust.CABundle = append(c.Trust.CABundle, pem.Text()+"\n"...)
		}
	}
	user, config := c.configMap(userCAs, object{}), c.installConfig()
	addBundle(user, user.Field("data", bundleKey))
	addBundle(config, config.Field("additionalTrustBundle"))
	if proxyCAs := c.configMap(c.objects.proxyCAName(), c.objects.only(proxyKind)); proxyCAs.IsSet() && proxyCAs.name != userCAs {
		addBundle(proxyCAs, proxyCAs.Field("data", bundleKey))
	}

	hostCAs := c.configMap(c.objects.hostCAsName(), c.objects.only(imageKind))
	c.Trust.HostCABundles = map[string]string{}
	for _, host := range hostCAs.Field("data").Keys() {
		if one := map[string]string{host: hostCAs.Field("data", host).Text()}; isValid(hostCAs, registryclient.Trust{HostCABundles: one}) {
			maps.Copy(c.Trust.HostCABundles, one)
		}
	}
}

func (c *Cluster) readProxy() {
	in, config := c.objects.only(proxyKind), c.installConfig()
	// The status has the whole noProxy, with the cluster's own networks.
	candidates := []sitefile.Value{in.Field("status"), in.Field("spec")}
	if !in.IsSet() {
		in, candidates = config, []sitefile.Value{config.Field("proxy")}
	}
	for _, v := range candidates {
		proxy := &registryclient.Proxy{HTTP: v.Field("httpProxy").Text(), HTTPS: v.Field("httpsProxy").Text(), NoProxy: v.Field("noProxy").Text()}
		if proxy.HTTP+proxy.HTTPS == "" {
			continue
		}
		if maskedLogin.MatchString(proxy.HTTP + " " + proxy.HTTPS) {
			_ = c.warn(in, "its password is masked, so the environment's proxy is used")
		} else if _, err := registryclient.New(registryclient.WithProxies(proxy)); err != nil {
			c.Invalid.Proxy = c.warn(in, "%v", err)
		} else {
			c.Proxy = proxy
		}
		return
	}
}

func (c *Cluster) readPullSecret() {
	const key = ".dockerconfigjson"
	in := c.objects.byKey[objectKey{secretKind, configNamespace, pullSecretName}]
	encoded := in.Field("data", key).Text()
	secret, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if plain := in.Field("stringData", key); plain.IsSet() {
		secret, err = []byte(plain.Text()), nil
	} else if in.IsSet() && !in.Field("data").Has(key) {
		err = errors.New("it has no key " + key)
	} else if !in.IsSet() || blanked.MatchString(encoded) || blanked.Match(secret) {
		in = c.installConfig()
		secret, err = []byte(in.Field("pullSecret").Text()), nil
	}
	if len(secret) == 0 && err == nil {
		return
	}
	if err == nil {
		_, err = pullsecret.Parse(secret)
	}
	if err != nil {
		c.Invalid.PullSecret = c.warn(in, "its pull secret is left out: %v", err)
		return
	}
	c.PullSecret = secret
}

func (c *Cluster) readPolicies() {
	var valid []sitefile.Value
	for _, o := range c.objects.of(imagePolicyKind) {
		if _, err := signing.ParsePolicy(o.Value); err != nil {
			_ = c.warn(o, "it is left out: %v", errors.Unwrap(err))
		} else {
			valid = append(valid, o.Value)
		}
	}
	c.imagePolicies, _ = json.Marshal(valid) // Parsing each has marshalled it.
}

func (c *Cluster) readSignatures() {
	for _, o := range c.objects.of(configMapKind) {
		isHeeded := o.namespace == managedNamespace && o.Field("metadata", "labels").Has(signatureLabel)
		looksLikeOne := slices.ContainsFunc(o.Field("binaryData").Keys(), func(key string) bool { return strings.HasPrefix(key, "sha256-") })
		if !isHeeded && looksLikeOne {
			_ = c.warn(o, "the cluster finds signatures only in %s, and with the label %s", managedNamespace, signatureLabel)
		}
		if isHeeded {
			more, err := signing.ReadConfigMaps([]sitefile.Value{o.Value})
			if err != nil {
				_ = c.warn(o, "it is left out: %v", errors.Unwrap(err))
			}
			c.signatures = append(c.signatures, more...)
		}
	}
}

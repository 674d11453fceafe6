package cluster

import (
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

const (
	configGroup = "config.openshift.io"
	olmGroup    = "operators.coreos.com"

	configNamespace  = "openshift-config"
	managedNamespace = "openshift-config-managed"
)

// kind is a kind of object that is read.
type kind struct {
	name, group, plural string
	isNamespaced        bool
	// signs are the fields by which it is known without its name, since typed clients leave that out.
	signs []string
}

var (
	digestMirrorSetKind = &kind{"ImageDigestMirrorSet", configGroup, "imagedigestmirrorsets", false, []string{"spec.imageDigestMirrors"}}
	tagMirrorSetKind    = &kind{"ImageTagMirrorSet", configGroup, "imagetagmirrorsets", false, []string{"spec.imageTagMirrors"}}
	sourcePolicyKind    = &kind{"ImageContentSourcePolicy", "operator.openshift.io", "imagecontentsourcepolicies", false, []string{"spec.repositoryDigestMirrors"}}
	imageKind           = &kind{"Image", configGroup, "images", false, []string{"spec.registrySources", "spec.additionalTrustedCA"}}
	proxyKind           = &kind{"Proxy", configGroup, "proxies", false, []string{"spec.trustedCA", "spec.httpProxy", "spec.httpsProxy"}}
	imagePolicyKind     = &kind{signing.PolicyKind, configGroup, "clusterimagepolicies", false, []string{"spec.scopes"}}
	versionKind         = &kind{"ClusterVersion", configGroup, "clusterversions", false, []string{"status.desired"}}
	nodeKind            = &kind{"Node", "", "nodes", false, []string{"status.nodeInfo"}}
	secretKind          = &kind{"Secret", "", "secrets", true, []string{"type"}}
	configMapKind       = &kind{"ConfigMap", "", "configmaps", true, []string{"data", "binaryData"}}
	subscriptionKind    = &kind{"Subscription", olmGroup, "subscriptions", true, []string{"spec.sourceNamespace"}}
	csvKind             = &kind{"ClusterServiceVersion", olmGroup, "clusterserviceversions", true, []string{"spec.install"}}
	catalogSourceKind   = &kind{"CatalogSource", olmGroup, "catalogsources", true, []string{"spec.sourceType"}}
	extensionKind       = &kind{"ClusterExtension", "olm.operatorframework.io", "clusterextensions", false, []string{"spec.source.catalog"}}
	updateServiceKind   = &kind{"UpdateService", "updateservice.operator.openshift.io", "updateservices", true, []string{"spec.graphDataImage"}}
	installConfigKind   = &kind{"install-config", "", "", false, []string{"baseDomain", "imageDigestSources", "imageContentSources"}}

	kinds = []*kind{
		digestMirrorSetKind, tagMirrorSetKind, sourcePolicyKind, imageKind, proxyKind, imagePolicyKind, versionKind, nodeKind, secretKind,
		configMapKind, subscriptionKind, csvKind, catalogSourceKind, extensionKind, updateServiceKind, installConfigKind,
	}
)

// kindOf returns nil for a kind that is not read. Other groups have kinds of the same names.
func kindOf(value sitefile.Value) *kind {
	apiVersion := value.Field("apiVersion").Text()
	group, _, hasGroup := strings.Cut(apiVersion, "/")
	if !hasGroup {
		group = ""
	}
	hasSign := func(path string) bool { return value.Field(strings.Split(path, ".")...).IsSet() }
	for _, k := range kinds {
		isNamedSo := value.Kind() == k.name || value.Kind() == "" && slices.ContainsFunc(k.signs, hasSign)
		if isNamedSo && (group == k.group || apiVersion == "") {
			return k
		}
	}
	return nil
}

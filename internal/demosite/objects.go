package demosite

// The objects, cut down to what is read. Most are formats for package fmt.
const (
	clusterObjects = `apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version}
spec: {channel: stable-4.17}
status:
  desired: {version: 4.17.9, image: "%s"}
  conditions:
  - {type: Upgradeable, status: "False", reason: IncompatibleOperatorsInstalled, message: logging/logging.v6.0.0 is incompatible with 4.18}
---
apiVersion: v1
kind: Node
metadata: {name: node-0}
status: {nodeInfo: {architecture: amd64}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: user-ca-bundle, namespace: openshift-config}
data: {ca-bundle.crt: %q}
---
apiVersion: v1
kind: Secret
metadata: {name: pull-secret, namespace: openshift-config}
data: {.dockerconfigjson: %s}
`
	mirrorSets = `---
apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
metadata: {name: idms-release-0}
spec:
  imageDigestMirrors:
  - {source: quay.io/openshift-release-dev/ocp-release, mirrors: ["%[1]s/openshift/release-images"], mirrorSourcePolicy: NeverContactSource}
  - {source: quay.io/openshift-release-dev/ocp-v4.0-art-dev, mirrors: ["%[1]s/openshift/release"], mirrorSourcePolicy: NeverContactSource}
---
apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
metadata: {name: idms-operator-0}
spec:
  imageDigestMirrors:
  - {source: registry.redhat.io/ops, mirrors: ["%[1]s/ops"], mirrorSourcePolicy: NeverContactSource}
`
	catalogSource = `---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: cs-redhat-operator-index-v4-18, namespace: openshift-marketplace}
spec: {sourceType: grpc, image: "%s/redhat/redhat-operator-index:v4.18"}
`
	operatorObjects = `---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: %[1]s, namespace: %[1]s}
spec: {name: %[1]s, channel: stable, installPlanApproval: Manual, source: cs-redhat-operator-index-v4-18, sourceNamespace: openshift-marketplace}
status: {installedCSV: %[1]s.v%[2]s}
---
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: %[1]s.v%[2]s
  namespace: %[1]s
  annotations: {operatorframework.io/properties: '{"properties":[%[4]s]}'}
spec:
  version: %[2]s
  install: {spec: {deployments: [{spec: {template: {spec: {containers: [{image: "%[3]s"}]}}}}]}}
`
	updateService = `apiVersion: updateservice.operator.openshift.io/v1
kind: UpdateService
metadata: {name: update-service-oc-mirror, namespace: openshift-update-service}
spec: {releases: "%[1]s/openshift/release-images", graphDataImage: "%[1]s/openshift/graph-image:latest"}
`
	signatureConfigMap = `apiVersion: v1
kind: ConfigMap
metadata:
  name: mirrored-release-signatures
  namespace: openshift-config-managed
  labels: {release.openshift.io/verification-signatures: ""}
binaryData:
`
)

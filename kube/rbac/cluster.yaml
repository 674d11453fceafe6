# For every cluster, OpenShift or not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: releasemeta-settings
rules:
  - apiGroups: [config.openshift.io]
    resources: [imagedigestmirrorsets, imagetagmirrorsets]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [images, proxies]
    resourceNames: [cluster]
    verbs: [list, watch]
  - apiGroups: [operator.openshift.io]
    resources: [imagecontentsourcepolicies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: releasemeta-settings
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: releasemeta-settings
subjects:
  - kind: ServiceAccount # Put your operator's here.
    name: release-operator
    namespace: release-operator

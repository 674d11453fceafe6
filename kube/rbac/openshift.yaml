# For OpenShift. ConfigMaps are asked for by name, so you may add resourceNames: user-ca-bundle, and those that the
# Image and Proxy objects name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: releasemeta-cas
  namespace: openshift-config
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: releasemeta-cas
  namespace: openshift-config
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: releasemeta-cas
subjects:
  - kind: ServiceAccount # Put your operator's here.
    name: release-operator
    namespace: release-operator

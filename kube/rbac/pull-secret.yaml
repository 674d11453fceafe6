# Only for Options.PullSecret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: releasemeta-pull-secret
  namespace: openshift-config
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [pull-secret]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: releasemeta-pull-secret
  namespace: openshift-config
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: releasemeta-pull-secret
subjects:
  - kind: ServiceAccount # Put your operator's here.
    name: release-operator
    namespace: release-operator

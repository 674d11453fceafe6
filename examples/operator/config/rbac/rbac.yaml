apiVersion: v1
kind: Namespace
metadata:
  name: release-operator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: release-operator
  namespace: release-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: release-operator
rules:
  - apiGroups: [releasemeta.example.com]
    resources: [releaseimages]
    verbs: [list, watch]
  - apiGroups: [releasemeta.example.com]
    resources: [releaseimages/status]
    verbs: [update]
  # RBAC cannot select by type, so this covers every Secret, though only pull secrets are read.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: release-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: release-operator
subjects:
  - kind: ServiceAccount
    name: release-operator
    namespace: release-operator
---
# The namespace and resourceNames follow --ca-namespace and --ca-configmap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: release-operator
  namespace: release-operator
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [registry-cas]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: release-operator
  namespace: release-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: release-operator
subjects:
  - kind: ServiceAccount
    name: release-operator
    namespace: release-operator

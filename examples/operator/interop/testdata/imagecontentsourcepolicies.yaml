# Just enough to store the kind. It validates nothing, so that tests can store invalid rules.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: imagecontentsourcepolicies.operator.openshift.io
spec:
  group: operator.openshift.io
  scope: Cluster
  names:
    kind: ImageContentSourcePolicy
    plural: imagecontentsourcepolicies
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true

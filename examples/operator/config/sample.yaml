apiVersion: releasemeta.example.com/v1alpha1
kind: ReleaseImage
metadata:
  name: sample
spec:
  image: quay.io/openshift-release-dev/ocp-release:4.18.3-multi
  pullSecretName: pull-secret

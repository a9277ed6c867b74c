# Written by `doorstep manifests`, which replaces this file as long as it starts with this line.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- broker-doorstep.yaml
- web-doorstep.yaml

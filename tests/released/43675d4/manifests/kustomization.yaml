# Written by `doorstep manifests`, which replaces this file as long as it starts with this line.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- broker-doorstep.yaml
- notes-doorstep.yaml
- photos-doorstep.yaml
- status-doorstep.yaml
- wiki-on-pi.yaml

# Written by `doorstep manifests`, which replaces this file as long as it starts with this line.
apiVersion: v1
kind: Service
metadata:
  name: web-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: web-doorstep
    app.kubernetes.io/name: doorstep
spec:
  type: ClusterIP
  ports:
  - name: https
    protocol: TCP
    appProtocol: https
    port: 9119
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: web-doorstep
    app.kubernetes.io/name: doorstep
    endpointslice.kubernetes.io/managed-by: doorstep
    kubernetes.io/service-name: web-doorstep
addressType: IPv4
ports:
- name: https
  protocol: TCP
  appProtocol: https
  port: 9119
endpoints:
- addresses:
  - "192.0.2.20"
  conditions:
    ready: true
    serving: true
    terminating: false
---
apiVersion: traefik.io/v1alpha1
kind: ServersTransport
metadata:
  name: web-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: web-doorstep
    app.kubernetes.io/name: doorstep
spec:
  serverName: doorstep.internal
  rootCAs:
  - secret: doorstep-tls
  certificatesSecrets:
  - doorstep-tls
---
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata:
  name: web-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: web-doorstep
    app.kubernetes.io/name: doorstep
spec:
  entryPoints:
  - websecure
  routes:
  - kind: Rule
    match: Host(`app.example.org`)
    services:
    - name: web-doorstep
      port: 9119
      scheme: https
      serversTransport: web-doorstep
  tls: {}

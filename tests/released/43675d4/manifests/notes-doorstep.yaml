# Written by `doorstep manifests`, which replaces this file as long as it starts with this line.
apiVersion: v1
kind: Service
metadata:
  name: notes-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: notes-doorstep
    app.kubernetes.io/name: doorstep
spec:
  type: ClusterIP
  ports:
  - name: https
    protocol: TCP
    appProtocol: https
    port: 8443
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: notes-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: notes-doorstep
    app.kubernetes.io/name: doorstep
    endpointslice.kubernetes.io/managed-by: doorstep
    kubernetes.io/service-name: notes-doorstep
addressType: IPv4
ports:
- name: https
  protocol: TCP
  appProtocol: https
  port: 8443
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
  name: notes-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: notes-doorstep
    app.kubernetes.io/name: doorstep
spec:
  serverName: doorstep.internal
  rootCAs:
  - secret: test-only-tls
  certificatesSecrets:
  - test-only-tls
  maxIdleConnsPerHost: 200
  forwardingTimeouts:
    dialTimeout: 5s
    readIdleTimeout: 4s
    pingTimeout: 4s
---
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata:
  name: notes-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: notes-doorstep
    app.kubernetes.io/name: doorstep
  annotations:
    external-dns.alpha.kubernetes.io/target: edge.example.org
    external-dns.kubernetes.io/target: edge.example.org
spec:
  entryPoints:
  - websecure
  routes:
  - kind: Rule
    match: Host(`notes.example.org`)
    services:
    - name: notes-doorstep
      port: 8443
      scheme: https
      serversTransport: notes-doorstep
  tls:
    certResolver: acme

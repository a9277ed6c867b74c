# Written by `doorstep manifests`, which replaces this file as long as it starts with this line.
apiVersion: v1
kind: Service
metadata:
  name: photos-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: photos-doorstep
    app.kubernetes.io/name: doorstep
spec:
  type: ClusterIP
  ports:
  - name: https
    protocol: TCP
    appProtocol: https
    port: 8444
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: photos-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: photos-doorstep
    app.kubernetes.io/name: doorstep
    endpointslice.kubernetes.io/managed-by: doorstep
    kubernetes.io/service-name: photos-doorstep
addressType: IPv4
ports:
- name: https
  protocol: TCP
  appProtocol: https
  port: 8444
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
  name: photos-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: photos-doorstep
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
  name: photos-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: photos-doorstep
    app.kubernetes.io/name: doorstep
spec:
  entryPoints:
  - lan
  routes:
  - kind: Rule
    match: Host(`photos.example.org`) && (Path(`/albums`) || PathPrefix(`/albums/`))
    middlewares:
    - name: login
    - name: limits@file
    services:
    - name: photos-doorstep
      port: 8444
      scheme: https
      serversTransport: photos-doorstep
  tls: {}

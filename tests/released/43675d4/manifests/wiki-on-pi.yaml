# Written by `doorstep manifests`, which replaces this file as long as it starts with this line.
apiVersion: v1
kind: Service
metadata:
  name: wiki-on-pi
  namespace: apps
  labels:
    app.kubernetes.io/instance: wiki-on-pi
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
  name: wiki-on-pi
  namespace: apps
  labels:
    app.kubernetes.io/instance: wiki-on-pi
    app.kubernetes.io/name: doorstep
    endpointslice.kubernetes.io/managed-by: doorstep
    kubernetes.io/service-name: wiki-on-pi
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
  name: wiki-on-pi
  namespace: apps
  labels:
    app.kubernetes.io/instance: wiki-on-pi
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
  name: wiki-on-pi
  namespace: apps
  labels:
    app.kubernetes.io/instance: wiki-on-pi
    app.kubernetes.io/name: doorstep
spec:
  entryPoints:
  - websecure
  routes:
  - kind: Rule
    match: Host(`example.org`) && (Path(`/wiki`) || PathPrefix(`/wiki/`))
    services:
    - name: wiki-on-pi
      port: 8443
      scheme: https
      serversTransport: wiki-on-pi
  tls:
    secretName: wildcard

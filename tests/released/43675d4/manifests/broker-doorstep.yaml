# Written by `doorstep manifests`, which replaces this file as long as it starts with this line.
apiVersion: v1
kind: Service
metadata:
  name: broker-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: broker-doorstep
    app.kubernetes.io/name: doorstep
spec:
  type: ClusterIP
  ports:
  - name: tcp
    protocol: TCP
    port: 1883
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: broker-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: broker-doorstep
    app.kubernetes.io/name: doorstep
    endpointslice.kubernetes.io/managed-by: doorstep
    kubernetes.io/service-name: broker-doorstep
addressType: IPv4
ports:
- name: tcp
  protocol: TCP
  port: 1883
endpoints:
- addresses:
  - "192.0.2.20"
  conditions:
    ready: true
    serving: true
    terminating: false
---
apiVersion: traefik.io/v1alpha1
kind: ServersTransportTCP
metadata:
  name: broker-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: broker-doorstep
    app.kubernetes.io/name: doorstep
spec:
  tls:
    serverName: doorstep.internal
    rootCAs:
    - secret: test-only-tls
    certificatesSecrets:
    - test-only-tls
  dialTimeout: 5s
---
apiVersion: traefik.io/v1alpha1
kind: TLSOption
metadata:
  name: broker-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: broker-doorstep
    app.kubernetes.io/name: doorstep
spec:
  alpnProtocols:
  - mqtt
---
apiVersion: traefik.io/v1alpha1
kind: IngressRouteTCP
metadata:
  name: broker-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: broker-doorstep
    app.kubernetes.io/name: doorstep
spec:
  entryPoints:
  - websecure
  routes:
  - match: HostSNI(`broker.example.org`)
    middlewares:
    - name: lan-only
    services:
    - name: broker-doorstep
      port: 1883
      tls: true
      serversTransport: broker-doorstep
  tls:
    options:
      name: broker-doorstep

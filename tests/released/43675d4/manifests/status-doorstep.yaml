# Written by `doorstep manifests`, which replaces this file as long as it starts with this line.
apiVersion: v1
kind: Service
metadata:
  name: status-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: status-doorstep
    app.kubernetes.io/name: doorstep
  annotations:
    traefik.ingress.kubernetes.io/service.serversscheme: http
spec:
  type: ClusterIP
  ports:
  - name: http
    protocol: TCP
    appProtocol: http
    port: 8080
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: status-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: status-doorstep
    app.kubernetes.io/name: doorstep
    endpointslice.kubernetes.io/managed-by: doorstep
    kubernetes.io/service-name: status-doorstep
addressType: IPv4
ports:
- name: http
  protocol: TCP
  appProtocol: http
  port: 8080
endpoints:
- addresses:
  - "192.0.2.20"
  conditions:
    ready: true
    serving: true
    terminating: false
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: status-doorstep
  namespace: apps
  labels:
    app.kubernetes.io/instance: status-doorstep
    app.kubernetes.io/name: doorstep
  annotations:
    traefik.ingress.kubernetes.io/router.entrypoints: websecure
    traefik.ingress.kubernetes.io/router.tls: "true"
spec:
  ingressClassName: traefik
  tls:
  - hosts:
    - status.example.org
  rules:
  - host: status.example.org
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service:
            name: status-doorstep
            port:
              number: 8080

# Two nodes have 0.75 CPU free between them, and neither has 1.
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels: {kubernetes.io/hostname: node-1, pool: general}
status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: node-2
  labels: {kubernetes.io/hostname: node-2, pool: general}
status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
---
apiVersion: v1
kind: Pod
metadata: {name: database, namespace: default}
spec:
  nodeName: node-1
  containers:
  - name: database
    image: database:1
    resources: {requests: {cpu: 3500m, memory: 8Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: reports, namespace: default}
spec:
  nodeName: node-2
  containers:
  - name: reports
    image: reports:1
    resources: {requests: {cpu: 3750m, memory: 6Gi}}
--- # not yet scheduled
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: default}
spec:
  containers:
  - name: web
    image: web:1
    resources: {requests: {cpu: 1, memory: 1Gi}}

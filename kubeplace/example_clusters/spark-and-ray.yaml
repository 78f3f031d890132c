# Spark and Ray on a data platform: two nodes for services and drivers, four for batch work, and two with GPUs.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: general-1
    labels: {kubernetes.io/hostname: general-1, pool: general, topology.kubernetes.io/zone: a}
    annotations: {kubeplace.dev/price-per-hour: "0.4"}
  status: {allocatable: {cpu: "8", memory: 30Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata:
    name: general-2
    labels: {kubernetes.io/hostname: general-2, pool: general, topology.kubernetes.io/zone: b}
    annotations: {kubeplace.dev/price-per-hour: "0.4"}
  status: {allocatable: {cpu: "8", memory: 30Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata:
    name: batch-1
    labels: {kubernetes.io/hostname: batch-1, pool: batch, topology.kubernetes.io/zone: a}
    annotations: {kubeplace.dev/price-per-hour: "0.8"}
  status: {allocatable: {cpu: "16", memory: 60Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata:
    name: batch-2
    labels: {kubernetes.io/hostname: batch-2, pool: batch, topology.kubernetes.io/zone: b}
    annotations: {kubeplace.dev/price-per-hour: "0.8"}
  status: {allocatable: {cpu: "16", memory: 60Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata:
    name: batch-3
    labels: {kubernetes.io/hostname: batch-3, pool: batch, topology.kubernetes.io/zone: a}
    annotations: {kubeplace.dev/price-per-hour: "0.8"}
  status: {allocatable: {cpu: "16", memory: 60Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata:
    name: batch-4
    labels: {kubernetes.io/hostname: batch-4, pool: batch, topology.kubernetes.io/zone: b}
    annotations: {kubeplace.dev/price-per-hour: "0.8"}
  status: {allocatable: {cpu: "16", memory: 60Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-1
    labels: {kubernetes.io/hostname: gpu-1, pool: gpu, topology.kubernetes.io/zone: a}
    annotations: {kubeplace.dev/price-per-hour: "6"}
  spec: {taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]}
  status: {allocatable: {cpu: "32", memory: 120Gi, pods: "110", nvidia.com/gpu: "4"}}
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-2
    labels: {kubernetes.io/hostname: gpu-2, pool: gpu, topology.kubernetes.io/zone: b}
    annotations: {kubeplace.dev/price-per-hour: "6"}
  spec: {taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]}
  status: {allocatable: {cpu: "32", memory: 120Gi, pods: "110", nvidia.com/gpu: "4"}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: logs, image: "logs:1", resources: {requests: {cpu: 200m, memory: 256Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: catalog, namespace: data}
spec:
  replicas: 2
  selector: {matchLabels: {app: catalog}}
  template:
    metadata: {labels: {app: catalog}}
    spec:
      nodeSelector: {pool: general}
      containers: [{name: catalog, image: "catalog:1", resources: {requests: {cpu: "1", memory: 4Gi}}}]
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: daily-orders, namespace: data}
spec:
  type: Python
  mode: cluster
  sparkVersion: 3.5.10
  image: spark:3.5
  mainApplicationFile: local:///jobs/daily_orders.py
  nodeSelector: {pool: batch}
  driver: {cores: 2, memory: 4g}
  executor: {instances: 4, cores: 3, memory: 8g}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: ranker, namespace: ml}
spec:
  rayClusterConfig:
    headGroupSpec:
      template:
        spec:
          nodeSelector: {pool: general}
          containers: [{name: head, image: "ray:2", resources: {requests: {cpu: "1", memory: 4Gi}}}]
    workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 1
      maxReplicas: 4
      template:
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
          - {name: worker, image: "ray:2", resources: {limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}}}
--- # not yet scheduled
# It fits.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: compaction, namespace: data}
spec:
  type: Scala
  mode: cluster
  sparkVersion: 3.5.10
  image: spark:3.5
  mainApplicationFile: local:///jobs/compaction.jar
  nodeSelector: {pool: batch}
  driver: {cores: 1, memory: 2g}
  executor: {instances: 3, cores: 2, memory: 6g}
---
# 48g looks as if it fitted a node of 60Gi, but Python's overhead makes it 67.2Gi.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: backfill, namespace: data}
spec:
  type: Python
  mode: cluster
  sparkVersion: 3.5.10
  image: spark:3.5
  mainApplicationFile: local:///jobs/backfill.py
  nodeSelector: {pool: batch}
  driver: {cores: 1, memory: 2g}
  executor: {instances: 1, cores: 4, memory: 48g}
---
# Its workers forgot to tolerate the GPU nodes' taint.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: tune, namespace: ml}
spec:
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      template:
        spec:
          nodeSelector: {pool: general}
          containers: [{name: head, image: "ray:2", resources: {requests: {cpu: "2", memory: 8Gi}}}]
    workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      template:
        spec:
          containers:
          - {name: worker, image: "ray:2", resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 2}}}

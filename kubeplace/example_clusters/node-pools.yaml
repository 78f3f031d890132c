# Karpenter's nodes after a busy day: three pools, nodes that are mostly idle, and pods that wait for a node.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      - {key: node.kubernetes.io/instance-type, operator: NotIn, values: [gpu-1, gpu-4]}
  limits: {cpu: 200}
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 5m
    budgets:
    - nodes: "2"
    - {nodes: "0", reasons: [Underutilized], schedule: "0 8 * * *", duration: 12h}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: batch}
spec:
  template:
    metadata:
      labels: {workload: batch}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: workload, value: batch, effect: NoSchedule}]
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
  limits: {cpu: 32}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 10m}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: gpu}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: nvidia.com/gpu, value: "true", effect: NoSchedule}]
      requirements:
      - {key: node.kubernetes.io/instance-type, operator: In, values: [gpu-1, gpu-4]}
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
  limits: {nvidia.com/gpu: 4}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 10m}
---
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels:
    kubernetes.io/hostname: general-1
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    node.kubernetes.io/instance-type: standard-16
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110}
  allocatable: {cpu: 15900m, memory: 63Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: general-2
  labels:
    kubernetes.io/hostname: general-2
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: b
    node.kubernetes.io/instance-type: standard-16
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110}
  allocatable: {cpu: 15900m, memory: 63Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: general-3
  labels:
    kubernetes.io/hostname: general-3
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: c
    node.kubernetes.io/instance-type: standard-16
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110}
  allocatable: {cpu: 15900m, memory: 63Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: general-4
  labels:
    kubernetes.io/hostname: general-4
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    node.kubernetes.io/instance-type: standard-16
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110}
  allocatable: {cpu: 15900m, memory: 63Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: general-5
  labels:
    kubernetes.io/hostname: general-5
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: b
    node.kubernetes.io/instance-type: standard-16
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110}
  allocatable: {cpu: 15900m, memory: 63Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: general-6
  labels:
    kubernetes.io/hostname: general-6
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: c
    node.kubernetes.io/instance-type: standard-16
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110}
  allocatable: {cpu: 15900m, memory: 63Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: batch-1
  labels:
    kubernetes.io/hostname: batch-1
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    node.kubernetes.io/instance-type: standard-16
    karpenter.sh/nodepool: batch
    karpenter.sh/capacity-type: spot
    workload: batch
spec: {taints: [{key: workload, value: batch, effect: NoSchedule}]}
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110}
  allocatable: {cpu: 15900m, memory: 63Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: batch-2
  labels:
    kubernetes.io/hostname: batch-2
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: b
    node.kubernetes.io/instance-type: standard-16
    karpenter.sh/nodepool: batch
    karpenter.sh/capacity-type: spot
    workload: batch
spec: {taints: [{key: workload, value: batch, effect: NoSchedule}]}
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110}
  allocatable: {cpu: 15900m, memory: 63Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a
  labels:
    kubernetes.io/hostname: gpu-a
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    node.kubernetes.io/instance-type: gpu-1
    karpenter.sh/nodepool: gpu
    karpenter.sh/capacity-type: on-demand
spec: {taints: [{key: nvidia.com/gpu, value: "true", effect: NoSchedule}]}
status:
  capacity: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1, pods: 110}
  allocatable: {cpu: 7900m, memory: 31Gi, nvidia.com/gpu: 1, pods: 110}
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
      containers:
      - {name: logs, image: "logs:1", resources: {requests: {cpu: 200m, memory: 256Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 9
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {app: web}}
      containers:
      - {name: web, image: "web:1", resources: {requests: {cpu: 1, memory: 2Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  replicas: 6
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
      - {name: api, image: "api:1", resources: {requests: {cpu: 1500m, memory: 4Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      containers:
      - {name: ledger, image: "ledger:1", resources: {requests: {cpu: 2, memory: 8Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook, namespace: ml}
spec:
  replicas: 1
  selector: {matchLabels: {app: notebook}}
  template:
    metadata: {labels: {app: notebook}, annotations: {karpenter.sh/do-not-disrupt: "true"}}
    spec:
      containers:
      - {name: notebook, image: "notebook:1", resources: {requests: {cpu: 2, memory: 8Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: etl, namespace: data}
spec:
  replicas: 4
  selector: {matchLabels: {app: etl}}
  template:
    metadata: {labels: {app: etl}}
    spec:
      nodeSelector: {workload: batch}
      tolerations: [{key: workload, value: batch, effect: NoSchedule}]
      containers:
      - {name: etl, image: "etl:1", resources: {requests: {cpu: 7, memory: 16Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: embed, namespace: ml}
spec:
  replicas: 1
  selector: {matchLabels: {app: embed}}
  template:
    metadata: {labels: {app: embed}}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
      - {name: embed, image: "embed:1", resources: {requests: {cpu: 4, memory: 16Gi}, limits: {nvidia.com/gpu: 1}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec: {maxUnavailable: 2, selector: {matchLabels: {app: web}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger, namespace: shop}
spec: {minAvailable: 1, selector: {matchLabels: {app: ledger}}}
--- # not yet scheduled
apiVersion: apps/v1
kind: Deployment
metadata: {name: backfill, namespace: data}
spec:
  replicas: 2
  selector: {matchLabels: {app: backfill}}
  template:
    metadata: {labels: {app: backfill}}
    spec:
      nodeSelector: {workload: batch}
      tolerations: [{key: workload, value: batch, effect: NoSchedule}]
      containers:
      - {name: backfill, image: "backfill:1", resources: {requests: {cpu: 7, memory: 16Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rerank, namespace: ml}
spec:
  replicas: 1
  selector: {matchLabels: {app: rerank}}
  template:
    metadata: {labels: {app: rerank}}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
      - {name: rerank, image: "rerank:1", resources: {requests: {cpu: 4, memory: 16Gi}, limits: {nvidia.com/gpu: 1}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: thumbnails, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: thumbnails}}
  template:
    metadata: {labels: {app: thumbnails}}
    spec:
      nodeSelector: {kubernetes.io/arch: arm64}
      containers:
      - {name: thumbnails, image: "thumbnails:1", resources: {requests: {cpu: 1, memory: 1Gi}}}

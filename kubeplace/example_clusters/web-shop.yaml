# A small shop on Karpenter. Nothing is Pending, but a zone's loss, a spot reclaim or an upgrade would each hurt.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
  limits: {cpu: 64}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 10m}
---
apiVersion: v1
kind: Node
metadata:
  name: steady-a
  labels:
    kubernetes.io/hostname: steady-a
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: a
    node.kubernetes.io/instance-type: standard-8
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 8, memory: 32Gi, pods: 110}
  allocatable: {cpu: 7900m, memory: 31Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: steady-b
  labels:
    kubernetes.io/hostname: steady-b
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: b
    node.kubernetes.io/instance-type: standard-8
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 8, memory: 32Gi, pods: 110}
  allocatable: {cpu: 7900m, memory: 31Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: steady-c
  labels:
    kubernetes.io/hostname: steady-c
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: c
    node.kubernetes.io/instance-type: standard-8
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 8, memory: 32Gi, pods: 110}
  allocatable: {cpu: 7900m, memory: 31Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-b
  labels:
    kubernetes.io/hostname: spot-b
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: b
    node.kubernetes.io/instance-type: standard-8
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: spot
status:
  capacity: {cpu: 8, memory: 32Gi, pods: 110}
  allocatable: {cpu: 7900m, memory: 31Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-c
  labels:
    kubernetes.io/hostname: spot-c
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    topology.kubernetes.io/zone: c
    node.kubernetes.io/instance-type: standard-8
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: spot
status:
  capacity: {cpu: 8, memory: 32Gi, pods: 110}
  allocatable: {cpu: 7900m, memory: 31Gi, pods: 110}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: search}
spec:
  replicas: 2
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference: {matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}
      containers:
      - {name: search, image: "search:1", resources: {requests: {cpu: 5, memory: 16Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}
      containers:
      - {name: cart, image: "cart:1", resources: {requests: {cpu: 1, memory: 4Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: payments, namespace: billing}
spec:
  replicas: 3
  selector: {matchLabels: {app: payments}}
  template:
    metadata: {labels: {app: payments}}
    spec:
      containers:
      - {name: payments, image: "payments:1", resources: {requests: {cpu: 2, memory: 8Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: web, image: "web:1", resources: {requests: {cpu: 1500m, memory: 3Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: payments, namespace: billing}
spec: {minAvailable: 3, selector: {matchLabels: {app: payments}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web, namespace: shop}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 3
  maxReplicas: 15
  metrics:
  - type: Resource
    resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}

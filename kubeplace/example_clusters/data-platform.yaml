# A data team's cluster: five pools in three zones. Zone C's only general node is cordoned.
apiVersion: v1
kind: Node
metadata:
  name: system-1
  labels: {kubernetes.io/hostname: system-1, pool: system, topology.kubernetes.io/zone: zone-a}
spec: {taints: [{key: CriticalAddonsOnly, effect: NoSchedule}]}
status: {allocatable: {cpu: 1930m, memory: 7Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: system-2
  labels: {kubernetes.io/hostname: system-2, pool: system, topology.kubernetes.io/zone: zone-b}
spec: {taints: [{key: CriticalAddonsOnly, effect: NoSchedule}]}
status: {allocatable: {cpu: 1930m, memory: 7Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels: {kubernetes.io/hostname: general-1, pool: general, topology.kubernetes.io/zone: zone-a}
status: {allocatable: {cpu: 7910m, memory: 29Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: general-2
  labels: {kubernetes.io/hostname: general-2, pool: general, topology.kubernetes.io/zone: zone-b}
status: {allocatable: {cpu: 7910m, memory: 29Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: general-3
  labels: {kubernetes.io/hostname: general-3, pool: general, topology.kubernetes.io/zone: zone-a}
status: {allocatable: {cpu: 7910m, memory: 29Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: general-4
  labels: {kubernetes.io/hostname: general-4, pool: general, topology.kubernetes.io/zone: zone-b}
status: {allocatable: {cpu: 7910m, memory: 29Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: general-5
  labels: {kubernetes.io/hostname: general-5, pool: general, topology.kubernetes.io/zone: zone-c}
spec: {unschedulable: true}
status: {allocatable: {cpu: 7910m, memory: 29Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: general-6
  labels: {kubernetes.io/hostname: general-6, pool: general, topology.kubernetes.io/zone: zone-a}
status: {allocatable: {cpu: 7910m, memory: 29Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: general-7
  labels: {kubernetes.io/hostname: general-7, pool: general, topology.kubernetes.io/zone: zone-b}
status: {allocatable: {cpu: 7910m, memory: 29Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: memory-1
  labels: {kubernetes.io/hostname: memory-1, pool: memory, topology.kubernetes.io/zone: zone-a}
spec: {taints: [{key: workload, value: spark, effect: NoSchedule}]}
status: {allocatable: {cpu: 15890m, memory: 120Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: memory-2
  labels: {kubernetes.io/hostname: memory-2, pool: memory, topology.kubernetes.io/zone: zone-b}
spec: {taints: [{key: workload, value: spark, effect: NoSchedule}]}
status: {allocatable: {cpu: 15890m, memory: 120Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: memory-3
  labels: {kubernetes.io/hostname: memory-3, pool: memory, topology.kubernetes.io/zone: zone-c}
spec: {taints: [{key: workload, value: spark, effect: NoSchedule}]}
status: {allocatable: {cpu: 15890m, memory: 120Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: memory-4
  labels: {kubernetes.io/hostname: memory-4, pool: memory, topology.kubernetes.io/zone: zone-a}
spec: {taints: [{key: workload, value: spark, effect: NoSchedule}]}
status: {allocatable: {cpu: 15890m, memory: 120Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels: {kubernetes.io/hostname: spot-1, pool: spot, topology.kubernetes.io/zone: zone-a}
spec: {taints: [{key: spot, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 15890m, memory: 58Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-2
  labels: {kubernetes.io/hostname: spot-2, pool: spot, topology.kubernetes.io/zone: zone-b}
spec: {taints: [{key: spot, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 15890m, memory: 58Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-3
  labels: {kubernetes.io/hostname: spot-3, pool: spot, topology.kubernetes.io/zone: zone-c}
spec: {taints: [{key: spot, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 15890m, memory: 58Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-4
  labels: {kubernetes.io/hostname: spot-4, pool: spot, topology.kubernetes.io/zone: zone-a}
spec: {taints: [{key: spot, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 15890m, memory: 58Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-5
  labels: {kubernetes.io/hostname: spot-5, pool: spot, topology.kubernetes.io/zone: zone-b}
spec: {taints: [{key: spot, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 15890m, memory: 58Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1, pool: gpu, topology.kubernetes.io/zone: zone-a, nvidia.com/gpu.product: NVIDIA-A100}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 47810m, memory: 340Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-2
  labels: {kubernetes.io/hostname: gpu-2, pool: gpu, topology.kubernetes.io/zone: zone-a, nvidia.com/gpu.product: NVIDIA-A100}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 47810m, memory: 340Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-3
  labels: {kubernetes.io/hostname: gpu-3, pool: gpu, topology.kubernetes.io/zone: zone-b, nvidia.com/gpu.product: NVIDIA-A100}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 47810m, memory: 340Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-4
  labels: {kubernetes.io/hostname: gpu-4, pool: gpu, topology.kubernetes.io/zone: zone-b, nvidia.com/gpu.product: NVIDIA-A100}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 47810m, memory: 340Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: production}
value: 1000
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: api, namespace: web}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: api}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disk}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: home-disk}
spec:
  capacity: {storage: 50Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: disk
  csi: {driver: disk.example.com, volumeHandle: home-disk}
  claimRef: {namespace: notebooks, name: home}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [zone-c]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: home, namespace: notebooks, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
spec: {accessModes: [ReadWriteOnce], storageClassName: disk, volumeName: home-disk, resources: {requests: {storage: 50Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-exporter, namespace: monitoring}
spec:
  selector: {matchLabels: {app: node-exporter}}
  template:
    metadata: {labels: {app: node-exporter}}
    spec:
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
      - name: node-exporter
        image: node-exporter:1
        resources: {requests: {cpu: 100m, memory: 128Mi}}
        ports: [{containerPort: 9100, hostPort: 9100}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {app: coredns}}
  template:
    metadata: {labels: {app: coredns}}
    spec:
      nodeSelector: {pool: system}
      tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
      containers:
      - name: coredns
        image: coredns:1
        resources: {requests: {cpu: 500m, memory: 512Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: web}
spec:
  replicas: 12
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      priorityClassName: production
      containers:
      - name: api
        image: api:1
        resources: {requests: {cpu: 1, memory: 3Gi}}
---
# One to a node, and there is one too few.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis, namespace: web}
spec:
  replicas: 7
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: redis}}}
      containers:
      - name: redis
        image: redis:1
        resources: {requests: {cpu: 500m, memory: 4Gi}}
---
# The third broker belongs in zone C.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka, namespace: data}
spec:
  replicas: 3
  selector: {matchLabels: {app: kafka}}
  template:
    metadata: {labels: {app: kafka}}
    spec:
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {app: kafka}}
      containers:
      - name: kafka
        image: kafka:1
        resources: {requests: {cpu: 2, memory: 8Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: airflow-worker, namespace: data}
spec:
  replicas: 14
  selector: {matchLabels: {app: airflow-worker}}
  template:
    metadata: {labels: {app: airflow-worker}}
    spec:
      nodeSelector: {pool: spot}
      tolerations: [{key: spot, value: "true", effect: NoSchedule}]
      containers:
      - name: airflow-worker
        image: airflow-worker:1
        resources: {requests: {cpu: 3, memory: 10Gi}}
---
# Three fit a node, so two are left over.
apiVersion: apps/v1
kind: Deployment
metadata: {name: spark-executor, namespace: data}
spec:
  replicas: 14
  selector: {matchLabels: {app: spark-executor}}
  template:
    metadata: {labels: {app: spark-executor}}
    spec:
      nodeSelector: {pool: memory}
      tolerations: [{key: workload, value: spark, effect: NoSchedule}]
      containers:
      - name: spark-executor
        image: spark-executor:1
        resources: {requests: {cpu: 4, memory: 36Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: embeddings, namespace: ml}
spec:
  replicas: 1
  selector: {matchLabels: {app: embeddings}}
  template:
    metadata: {labels: {app: embeddings}}
    spec:
      tolerations: [{key: gpu, value: "true", effect: NoSchedule}]
      containers:
      - name: embeddings
        image: embeddings:1
        resources: {requests: {cpu: 24, memory: 200Gi}, limits: {nvidia.com/gpu: 4}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ranker, namespace: ml}
spec:
  replicas: 3
  selector: {matchLabels: {app: ranker}}
  template:
    metadata: {labels: {app: ranker}}
    spec:
      tolerations: [{key: gpu, value: "true", effect: NoSchedule}]
      containers:
      - name: ranker
        image: ranker:1
        resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 1}}
--- # not yet scheduled
# It needs GPUs and has no toleration.
apiVersion: v1
kind: Pod
metadata: {name: train, namespace: ml}
spec:
  containers:
  - name: train
    image: train:1
    resources: {requests: {cpu: 6, memory: 24Gi}, limits: {nvidia.com/gpu: 2}}
---
# The nodes' label is NVIDIA-A100.
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm-serve, namespace: ml}
spec:
  replicas: 2
  selector: {matchLabels: {app: llm-serve}}
  template:
    metadata: {labels: {app: llm-serve}}
    spec:
      tolerations: [{key: gpu, value: "true", effect: NoSchedule}]
      nodeSelector: {nvidia.com/gpu.product: A100}
      containers:
      - name: llm-serve
        image: llm-serve:1
        resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 1}}
---
# Its disk is in zone C.
apiVersion: v1
kind: Pod
metadata: {name: jupyter, namespace: notebooks}
spec:
  volumes: [{name: home, persistentVolumeClaim: {claimName: home}}]
  containers:
  - name: jupyter
    image: jupyter:1
    resources: {requests: {cpu: 1, memory: 4Gi}}
---
# The DaemonSet holds its port on every node.
apiVersion: v1
kind: Pod
metadata: {name: second-exporter, namespace: monitoring}
spec:
  containers:
  - name: second-exporter
    image: second-exporter:1
    resources: {requests: {cpu: 100m, memory: 128Mi}}
    ports: [{containerPort: 9100, hostPort: 9100}]

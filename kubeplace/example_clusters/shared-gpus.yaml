# Two teams share 16 A100s and 8 L40Ss through Kueue. Each owns half, and may borrow what the other leaves unused.
apiVersion: v1
kind: Node
metadata:
  name: a100-1
  labels: {kubernetes.io/hostname: a100-1, pool: a100}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: a100-2
  labels: {kubernetes.io/hostname: a100-2, pool: a100}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: l40s-1
  labels: {kubernetes.io/hostname: l40s-1, pool: l40s}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 48, memory: 384Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: l40s-2
  labels: {kubernetes.io/hostname: l40s-2, pool: l40s}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 48, memory: 384Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: a100}
spec:
  nodeLabels: {pool: a100}
  tolerations: [{key: gpu, value: "true", effect: NoSchedule}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: l40s}
spec:
  nodeLabels: {pool: l40s}
  tolerations: [{key: gpu, value: "true", effect: NoSchedule}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: low}
value: 10
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: normal}
value: 100
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: language}
spec:
  cohortName: research
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu]
    flavors:
    - name: a100
      resources:
      - {name: cpu, nominalQuota: 96}
      - {name: memory, nominalQuota: 768Gi}
      - {name: nvidia.com/gpu, nominalQuota: 8}
    - name: l40s
      resources:
      - {name: cpu, nominalQuota: 48}
      - {name: memory, nominalQuota: 384Gi}
      - {name: nvidia.com/gpu, nominalQuota: 4}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: language}
spec: {clusterQueue: language}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: research
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu]
    flavors:
    - name: a100
      resources:
      - {name: cpu, nominalQuota: 96}
      - {name: memory, nominalQuota: 768Gi}
      - {name: nvidia.com/gpu, nominalQuota: 8}
    - name: l40s
      resources:
      - {name: cpu, nominalQuota: 48}
      - {name: memory, nominalQuota: 384Gi}
      - {name: nvidia.com/gpu, nominalQuota: 4}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: vision}
spec: {clusterQueue: vision}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: detector
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/priority-class: normal}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: detector:1
        resources: {requests: {cpu: 32, memory: 256Gi}, limits: {nvidia.com/gpu: 8}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: language
  labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/priority-class: normal}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: finetune:1
        resources: {requests: {cpu: 16, memory: 128Gi}, limits: {nvidia.com/gpu: 4}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: embed
  namespace: language
  labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/priority-class: normal}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {pool: l40s}
      containers:
      - name: main
        image: embed:1
        resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 2}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-1
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/priority-class: low}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {pool: a100}
      containers:
      - name: main
        image: sweep:1
        resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 2}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-2
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/priority-class: low}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {pool: a100}
      containers:
      - name: main
        image: sweep:1
        resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 2}}
--- # not yet scheduled
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  namespace: language
  labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/priority-class: normal}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {pool: a100}
      containers:
      - name: main
        image: evaluate:1
        resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 2}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: distill
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/priority-class: normal}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {pool: l40s}
      containers:
      - name: main
        image: distill:1
        resources: {requests: {cpu: 16, memory: 128Gi}, limits: {nvidia.com/gpu: 4}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: language
  labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/priority-class: normal}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {pool: a100}
      containers:
      - name: main
        image: pretrain:1
        resources: {requests: {cpu: 32, memory: 256Gi}, limits: {nvidia.com/gpu: 8}}

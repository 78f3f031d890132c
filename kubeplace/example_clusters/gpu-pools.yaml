# Three kinds of GPU behind one taint.
apiVersion: v1
kind: Node
metadata:
  name: cpu-1
  labels: {kubernetes.io/hostname: cpu-1, pool: general}
status: {allocatable: {cpu: 16, memory: 64Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: a100-1
  labels: {kubernetes.io/hostname: a100-1, pool: a100, nvidia.com/gpu.product: A100, gpu-memory: "40"}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 48, memory: 340Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: a100-2
  labels: {kubernetes.io/hostname: a100-2, pool: a100, nvidia.com/gpu.product: A100, gpu-memory: "40"}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 48, memory: 340Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: h100-1
  labels: {kubernetes.io/hostname: h100-1, pool: h100, nvidia.com/gpu.product: H100, gpu-memory: "80"}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 96, memory: 960Gi, nvidia.com/gpu: 8, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: l40s-1
  labels: {kubernetes.io/hostname: l40s-1, pool: l40s, nvidia.com/gpu.product: L40S, gpu-memory: "48"}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: l40s-2
  labels: {kubernetes.io/hostname: l40s-2, pool: l40s, nvidia.com/gpu.product: L40S, gpu-memory: "48"}
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: v1
kind: Pod
metadata: {name: pretrain, namespace: ml}
spec:
  tolerations: [{key: gpu, value: "true", effect: NoSchedule}]
  nodeSelector: {nvidia.com/gpu.product: H100}
  containers:
  - name: pretrain
    image: pretrain:1
    resources: {requests: {cpu: 64, memory: 640Gi}, limits: {nvidia.com/gpu: 6}}
--- # not yet scheduled
apiVersion: v1
kind: Pod
metadata: {name: a100-only, namespace: ml}
spec:
  tolerations: [{key: gpu, value: "true", effect: NoSchedule}]
  nodeSelector: {nvidia.com/gpu.product: A100}
  containers:
  - name: a100-only
    image: a100-only:1
    resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 2}}
---
apiVersion: v1
kind: Pod
metadata: {name: a100-or-h100, namespace: ml}
spec:
  tolerations: [{key: gpu, value: "true", effect: NoSchedule}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: nvidia.com/gpu.product, operator: In, values: [A100, H100]}]
  containers:
  - name: a100-or-h100
    image: a100-or-h100:1
    resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Pod
metadata: {name: prefers-a100, namespace: ml}
spec:
  tolerations: [{key: gpu, value: "true", effect: NoSchedule}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: nvidia.com/gpu.product, operator: In, values: [A100, L40S]}]
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions: [{key: nvidia.com/gpu.product, operator: In, values: [A100]}]
  containers:
  - name: prefers-a100
    image: prefers-a100:1
    resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 1}}

# GPUs that a driver publishes in ResourceSlices, and that pods ask for by claim.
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
  labels: {kubernetes.io/hostname: a100-1, pool: a100}
status: {allocatable: {cpu: 48, memory: 340Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: h100-1
  labels: {kubernetes.io/hostname: h100-1, pool: h100}
status: {allocatable: {cpu: 96, memory: 960Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: mig-1
  labels: {kubernetes.io/hostname: mig-1, pool: mig}
status: {allocatable: {cpu: 32, memory: 256Gi, pods: 110}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors:
  - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: mig.nvidia.com}
spec:
  selectors:
  - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: a100-1}
spec:
  driver: gpu.nvidia.com
  nodeName: a100-1
  pool: {name: a100-1, generation: 1, resourceSliceCount: 1}
  devices:
  - name: gpu-0
    attributes: {type: {string: gpu}, productName: {string: A100}}
    capacity: {memory: {value: 40Gi}}
  - name: gpu-1
    attributes: {type: {string: gpu}, productName: {string: A100}}
    capacity: {memory: {value: 40Gi}}
  - name: gpu-2
    attributes: {type: {string: gpu}, productName: {string: A100}}
    capacity: {memory: {value: 40Gi}}
  - name: gpu-3
    attributes: {type: {string: gpu}, productName: {string: A100}}
    capacity: {memory: {value: 40Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: h100-1}
spec:
  driver: gpu.nvidia.com
  nodeName: h100-1
  pool: {name: h100-1, generation: 1, resourceSliceCount: 1}
  devices:
  - name: gpu-0
    attributes: {type: {string: gpu}, productName: {string: H100}}
    capacity: {memory: {value: 80Gi}}
  - name: gpu-1
    attributes: {type: {string: gpu}, productName: {string: H100}}
    capacity: {memory: {value: 80Gi}}
  - name: gpu-2
    attributes: {type: {string: gpu}, productName: {string: H100}}
    capacity: {memory: {value: 80Gi}}
  - name: gpu-3
    attributes: {type: {string: gpu}, productName: {string: H100}}
    capacity: {memory: {value: 80Gi}}
    taints: [{key: xid, value: "79", effect: NoSchedule}]
---
# One A100 that can be used whole or in halves. Each way of cutting it draws on the same counters.
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: mig-1-counters}
spec:
  driver: gpu.nvidia.com
  nodeName: mig-1
  pool: {name: mig-1, generation: 1, resourceSliceCount: 2}
  sharedCounters: [{name: gpu-0, counters: {left: {value: "1"}, right: {value: "1"}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: mig-1}
spec:
  driver: gpu.nvidia.com
  nodeName: mig-1
  pool: {name: mig-1, generation: 1, resourceSliceCount: 2}
  devices:
  - name: whole
    attributes: {type: {string: mig}, profile: {string: 7g.40gb}}
    capacity: {memory: {value: 40Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: {left: {value: "1"}, right: {value: "1"}}}]
  - name: half-0
    attributes: {type: {string: mig}, profile: {string: 3g.20gb}}
    capacity: {memory: {value: 20Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: {left: {value: "1"}}}]
  - name: half-1
    attributes: {type: {string: mig}, profile: {string: 3g.20gb}}
    capacity: {memory: {value: 20Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: {right: {value: "1"}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-large, namespace: ml}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.nvidia.com
          count: 2
          selectors:
          - cel: {expression: "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('80Gi')) >= 0"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-h100, namespace: ml}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.nvidia.com
          count: 1
          selectors:
          - cel: {expression: "device.attributes['gpu.nvidia.com'].productName == 'H100'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: h100-else-two-a100, namespace: ml}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        firstAvailable:
        - name: h100
          deviceClassName: gpu.nvidia.com
          count: 1
          selectors:
          - cel: {expression: "device.attributes['gpu.nvidia.com'].productName == 'H100'"}
        - name: a100
          deviceClassName: gpu.nvidia.com
          count: 2
          selectors:
          - cel: {expression: "device.attributes['gpu.nvidia.com'].productName == 'A100'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: half-a100, namespace: ml}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: mig.nvidia.com
          count: 1
          selectors:
          - cel: {expression: "device.attributes['gpu.nvidia.com'].profile == '3g.20gb'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: whole-a100, namespace: ml}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: mig.nvidia.com
          count: 1
          selectors:
          - cel: {expression: "device.attributes['gpu.nvidia.com'].profile == '7g.40gb'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-a100, namespace: ml}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.nvidia.com
          count: 1
          selectors:
          - cel: {expression: "device.attributes['gpu.nvidia.com'].productName == 'a100'"}
---
apiVersion: v1
kind: Pod
metadata: {name: tune, namespace: ml}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: one-h100}]
  containers:
  - name: tune
    image: tune:1
    resources: {requests: {cpu: 8, memory: 64Gi}, claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook, namespace: ml}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: half-a100}]
  containers:
  - name: notebook
    image: notebook:1
    resources: {requests: {cpu: 8, memory: 64Gi}, claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: serve, namespace: ml}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: h100-else-two-a100}]
  containers:
  - name: serve
    image: serve:1
    resources: {requests: {cpu: 8, memory: 64Gi}, claims: [{name: gpu}]}
--- # not yet scheduled
apiVersion: v1
kind: Pod
metadata: {name: train, namespace: ml}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: two-large}]
  containers:
  - name: train
    image: train:1
    resources: {requests: {cpu: 8, memory: 64Gi}, claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: evaluate, namespace: ml}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: one-a100}]
  containers:
  - name: evaluate
    image: evaluate:1
    resources: {requests: {cpu: 8, memory: 64Gi}, claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: embed, namespace: ml}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: whole-a100}]
  containers:
  - name: embed
    image: embed:1
    resources: {requests: {cpu: 8, memory: 64Gi}, claims: [{name: gpu}]}

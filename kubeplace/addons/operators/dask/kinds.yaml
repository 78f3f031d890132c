apiVersion: kubeplace.dev/v1
kind: WorkloadKind
metadata: {name: daskclusters}
spec:
  group: kubernetes.dask.org
  versions: [v1]
  kind: DaskCluster
  podSets:
  - name: scheduler
    template: .spec.scheduler
    labels:
      dask.org/cluster-name: $(name)
      dask.org/component: scheduler
      sidecar.istio.io/inject: "false"
  - name: worker
    template: .spec.worker
    replicas: .spec.worker.replicas
    defaultReplicas: 1
    labels:
      dask.org/cluster-name: $(name)
      dask.org/component: worker
      dask.org/workergroup-name: $(name)-default
      sidecar.istio.io/inject: "false"
  immutable: true

apiVersion: kubeplace.dev/v1
kind: WorkloadKind
metadata: {name: tfjobs}
spec:
  group: kubeflow.org
  versions: [v1]
  kind: TFJob
  podSets:
  - template: .spec.tfReplicaSpecs.*.template
    replicas: .spec.tfReplicaSpecs.*.replicas
    defaultReplicas: 1
    labels:
      training.kubeflow.org/job-name: $(name)
      training.kubeflow.org/operator-name: tfjob-controller
      training.kubeflow.org/replica-type: $(podSet)
  suspend: .spec.runPolicy.suspend
  finishedWhen: [Succeeded, Failed]
  immutable: true
  notModelled: [.spec.runPolicy.schedulingPolicy]
---
apiVersion: kubeplace.dev/v1
kind: WorkloadKind
metadata: {name: xgboostjobs}
spec:
  group: kubeflow.org
  versions: [v1]
  kind: XGBoostJob
  podSets:
  - template: .spec.xgbReplicaSpecs.*.template
    replicas: .spec.xgbReplicaSpecs.*.replicas
    defaultReplicas: 1
    labels:
      training.kubeflow.org/job-name: $(name)
      training.kubeflow.org/operator-name: xgboostjob-controller
      training.kubeflow.org/replica-type: $(podSet)
  suspend: .spec.runPolicy.suspend
  finishedWhen: [Succeeded, Failed]
  immutable: true
  notModelled: [.spec.runPolicy.schedulingPolicy]

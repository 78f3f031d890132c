"""The kinds that make no pods, although their fields may name containers, an image, requests or replicas.

A kind that has no such field needs no entry. A name alone says nothing: a KafkaNodePool makes pods.
"""

PODLESS_KINDS = {
    # Templates and rules for pods that other objects make
    "": ("PodTemplate",),
    "apiextensions.k8s.io": ("CustomResourceDefinition",),
    "apiextensions.crossplane.io": ("CompositeResourceDefinition", "Composition", "CompositionRevision"),
    "argoproj.io": ("WorkflowTemplate", "ClusterWorkflowTemplate", "AnalysisTemplate", "ClusterAnalysisTemplate"),
    "kyverno.io": ("ClusterPolicy", "Policy"),
    "serving.kserve.io": ("ServingRuntime", "ClusterServingRuntime"),
    "tekton.dev": ("Task", "ClusterTask", "Pipeline", "StepAction"),
    "templates.gatekeeper.sh": ("ConstraintTemplate",),
    "triggers.tekton.dev": ("TriggerTemplate",),
    "troubleshoot.sh": ("SupportBundle", "Preflight"),
    # Replicas that are copies of data, or machines
    "jetstream.nats.io": ("Stream", "Consumer", "KeyValue", "ObjectStore"),
    "kafka.strimzi.io": ("KafkaTopic",),
    "platform.confluent.io": ("KafkaTopic",),
    "cluster.x-k8s.io": ("ClusterClass", "MachineDeployment", "MachinePool", "MachineSet"),
    "controlplane.cluster.x-k8s.io": ("KubeadmControlPlane",),
    "machine.openshift.io": ("MachineSet", "ControlPlaneMachineSet"),
    # Settings, whose keys the user chooses or whose image is only watched
    "bitnami.com": ("SealedSecret",),
    "cert-manager.io": ("Certificate", "Issuer", "ClusterIssuer"),
    "external-secrets.io": ("ExternalSecret", "ClusterExternalSecret", "PushSecret"),
    "image.toolkit.fluxcd.io": ("ImageRepository", "ImagePolicy"),
    "monitoring.coreos.com": ("ServiceMonitor", "PodMonitor", "PrometheusRule"),
    "networking.k8s.io": ("NetworkPolicy",),
}

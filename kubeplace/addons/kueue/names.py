"""Kueue's kinds, labels and annotations."""

GROUP = "kueue.x-k8s.io"

FLAVOR = "ResourceFlavor"
CLUSTER_QUEUE = "ClusterQueue"
LOCAL_QUEUE = "LocalQueue"
COHORT = "Cohort"
PRIORITY_CLASS = "WorkloadPriorityClass"
WORKLOAD = "Workload"
SETTINGS = (FLAVOR, CLUSTER_QUEUE, LOCAL_QUEUE, COHORT, PRIORITY_CLASS)

# Labels that users write.
QUEUE_LABEL = f"{GROUP}/queue-name"
PRIORITY_LABEL = f"{GROUP}/priority-class"
POD_GROUP_LABEL = f"{GROUP}/pod-group-name"
DEFAULT_QUEUE = "default"  # a LocalQueue of this name takes the new workloads of its namespace that name none

# What Kueue puts on pods.
ADMITTED_LABEL = f"{GROUP}/cluster-queue-name"
POD_SET_LABEL = f"{GROUP}/podset"
ADMISSION_GATE = f"{GROUP}/admission"

SOURCE_ANNOTATION = "kubeplace.dev/workload"  # on a Workload that kubeplace created: the object it represents

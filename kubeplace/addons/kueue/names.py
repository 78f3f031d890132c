"""Kueue's kinds, labels and annotations."""

GROUP = "kueue.x-k8s.io"

FLAVOR = "ResourceFlavor"
CLUSTER_QUEUE = "ClusterQueue"
LOCAL_QUEUE = "LocalQueue"
COHORT = "Cohort"
PRIORITY_CLASS = "WorkloadPriorityClass"
WORKLOAD = "Workload"
ADMISSION_CHECK = "AdmissionCheck"
TOPOLOGY = "Topology"
SETTINGS = (FLAVOR, CLUSTER_QUEUE, LOCAL_QUEUE, COHORT, PRIORITY_CLASS, ADMISSION_CHECK, TOPOLOGY)

# Labels that users write.
QUEUE_LABEL = f"{GROUP}/queue-name"
PRIORITY_LABEL = f"{GROUP}/priority-class"
MAX_TIME_LABEL = f"{GROUP}/max-exec-time-seconds"
DEFAULT_QUEUE = "default"  # a LocalQueue of this name takes the new workloads of its namespace that name none

# Annotations that users write.
POD_GROUP = f"{GROUP}/pod-group-name"  # or a label
PREBUILT_WORKLOAD = f"{GROUP}/prebuilt-workload-name"  # or a label
GROUP_SIZE = f"{GROUP}/pod-group-total-count"
FAST_ADMISSION = f"{GROUP}/pod-group-fast-admission"
GATED_BY = f"{GROUP}/admission-gated-by"
MIN_PARALLELISM = f"{GROUP}/job-min-parallelism"
ELASTIC = f"{GROUP}/elastic-job"  # also the scheduling gate on such a job's pods
PRIORITY_BOOST = f"{GROUP}/priority-boost"

# What Kueue puts on pods.
ADMITTED_LABEL = f"{GROUP}/cluster-queue-name"
POD_SET_LABEL = f"{GROUP}/podset"
ADMISSION_GATE = f"{GROUP}/admission"

SOURCE_ANNOTATION = "kubeplace.dev/workload"  # on a Workload that kubeplace created: the object it represents

"""What may stay. Whatever is not listed here, and is not the name of a kind, a field or a choice, is replaced."""

import re
from collections.abc import Iterator
from functools import cache

from kubeplace.core.model import TROUBLE_WORDS, budgets
from kubeplace.core.schema import CHOICES, KINDS, Reader, plural


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A rule reads each of these, or a controller puts it into names. They stay wherever they are.
_READ_BY_RULES = _words(
    """
    default kube system node critical scheduler main latest sha256 none true false yes no on off enabled disabled
    ingress cpu memory ephemeral storage hugepages gpu nvidia accelerator device plugin shared mig vf vfio amdgpu
    partition requests limits count loadbalancers nodeports admission apps batch policy autoscaling metadata name type
    uid controller job pod template hash revision generation pool nodepool agentpool lifecycle zone host id ip instance
    machine server internal external linux windows amd64 arm64 spot demand reserved fargate auto virtual kubelet
    containerd restricted baseline privileged not ready wait waiting for available installed initialized scale down to
    be deleted inject sidecar proxy gke gcsfuse spark driver exec executor role app selector local dir application py
    jar head headgroup worker group raycluster launcher master chief ps trainer leader mpi pytorch torch ray submitter
    parentUUID vpaUpdates al2 al2023 bottlerocket windows2019 windows2022 windows2025 dev xvda xvdb sda1 nodefs pvc
    anonymized volcano yunikorn kueue kubernetes init gcs eklet never onsuccess progressively creationSource
    aksEngineVersion poolName resourceNameSuffix

    Active Admitted LimitRanger SUCCEEDED STOPPED Suspending FALSE Required Preferred Available AzureLinux
    BackoffLimitExceeded Bound COMPLETED CONNECT CREATE Chief ClusterIP Complete Completed Consolidatable
    ContainersReady Created CriticalAddonsOnly DELETE DeadlineExceeded DeletionCandidateOfClusterAutoscaler Deferred
    DisruptionAllowed DisruptionTarget DiskPressure Evicted ExternalName FAILED FAILING FailedCreate FailedDelete
    FailureTarget False Finished HugePages Infeasible Initialized InsufficientPods KWOKNodeClass KubeletReady Launched
    Launcher LoadBalancer Lost Master Memory MemoryPressure Namespaced Cluster Container NetworkUnavailable
    NodeClassReady NodePort NodeWithImpairedVolumes ON DEMAND OnDemand PIDPressure PS PodReadyToStartContainers
    PodResizeInProgress PodResizePending PodScheduled PodSecurity Preempted PreemptionByScheduler Progressing
    QuotaReserved RUNNING Ready Registered Rejected Released ReplicaFailure Retry SPOT SUBMISSION SUBMITTED SUCCEEDING
    SchedulerError SchedulingGated SuccessCriteriaMet SufficientPods Suspended SyncFailed ToBeDeletedByClusterAutoscaler
    True UPDATE Ubuntu Unschedulable ValidationFailed ValidationSucceeded Worker Windows Windows2019 Windows2022
    Windows2025 AL2 AL2023 Bottlerocket Custom Shared Managed Dedicated MinimumReplicasAvailable
    MinimumReplicasUnavailable NewReplicaSetAvailable ProgressDeadlineExceeded ReplicaSetUpdated
    RestartAllContainersOnContainerExits UserNamespacesHostNetworkSupport InPlacePodLevelResourcesVerticalScaling
    """
)
_VERSION_OR_SIZE = re.compile(r"[a-zA-Z]|v\d{1,2}((alpha|beta)\d)?|\d{1,4}[KMGT]i|\d{1,2}gb?")

_DOMAINS = _words(
    """
    kubernetes.io k8s.io x-k8s.io kubeplace.dev amd.com gpu.amd.com gpu.intel.com nvidia.com gpu.nvidia.com habana.ai
    google.com cloud.google.com gke.io topology.gke.io pd.csi.storage.gke.io amazonaws.com k8s.amazonaws.com
    vpc.amazonaws.com aws.amazon.com ebs.csi.aws.com efs.csi.aws.com topology.ebs.csi.aws.com ebs.csi.eks.amazonaws.com
    topology.k8s.aws alpha.eksctl.io aws-node-termination-handler azure.com kubernetes.azure.com disk.csi.azure.com
    file.csi.azure.com topology.disk.csi.azure.com microsoft.com oci.oraclecloud.com cinder.csi.openstack.org
    karpenter.kwok.sh nodepools.karpenter.sh helm.sh argocd.argoproj.io kustomize.toolkit.fluxcd.io kai.scheduler
    volcano.sh scheduling.volcano.sh yunikorn.apache.org liqo.io virtual-kubelet.io node.cilium.io node.gardener.cloud
    nidhogg.uswitch.com training.kubeflow.org dask.org istio.io sidecar.istio.io linkerd.io config.linkerd.io
    autoscaling.keda.sh scaledobject.keda.sh
    """
) | {
    f"{prefix}.{domain}"
    for domain, prefixes in {
        "kubernetes.io": "app apps batch beta cluster-autoscaler controller deviceclass.resource failure-domain.beta"
        " ignore-taint.cluster-autoscaler kubectl node node-role node.cloudprovider pod-security pv resource"
        " scheduler.alpha startup-taint.cluster-autoscaler statefulset status-taint.cluster-autoscaler storage.alpha"
        " storageclass topology volume volume.beta",
        "k8s.io": "alpha.jobset.sigs deviceclass.resource jobset.sigs kops leaderworkerset.sigs readiness"
        " scheduling.sigs storageclass.storage vpa",
        "x-k8s.io": "node.cluster scheduling",
    }.items()
    for prefix in prefixes.split()
}
# After one of these comes a name that users choose, and that is also written without the domain.
OPEN_DOMAINS = ("deviceclass.resource.kubernetes.io", "gpu.nvidia.com", "gpu.amd.com", "gpu.intel.com")

# A key in a public domain stays if it has no other words than these. They also stay in the values of hardware labels.
KEY_WORDS = _words(
    """
    access additional admin affinity agent ancestor arch aws azure bandwidth bind boost build by capability capacity
    capacityType category class clock completed completion component compute condition config consolidated control cost
    current daemonset delay deletion devices digest directx disk disrupt disrupted disruption do ds duration ebs edit
    efa elastic enable encryption enforce eni eniConfig evict eviction exclude exclusive failure family fast flex
    fluentd force from gang gated gaudi gce gpus hook hostname hypervisor image impending in index instancegroup
    interruptible invalid is key kind launched limit managed manufacturer max mhz migrated min mirror misspelt mode
    mutated network neuron neuroncore nitro nodegroup nvme of oke operator os out owner parallelism part pd pid
    placement plane plugins podset prebuilt preemptible preferred present pressure priority PrivateIPv4Address product
    properties provider provisioner provisioning queue ranger reach refused region registered replaced replica
    replicatedjob required reservation restartedAt safe sandbox saved scalesetpriority scheduling seconds selected
    service set shutdown size sku slice speed step subgroup supported sustained task tenancy termination time topology
    total transit unconstrained uninitialized unknown unreachable unreadable unregistered unschedulable up version
    volumes webhooks without workload checked field audit warn constraints cinder portworx volume vsphere daemon
    proxyCPU proxyMemory proxyCPULimit proxyMemoryLimit request replicas sharing strategy rayproject scope hyperv series
    networking accelerated ephemeralos maxsize premium capable ultra ssd price per hour fips controlplane etcd
    unavailable workergroup paused
    """
)
HARDWARE_KEY = re.compile(
    r"(.*[./])?(zone|zone-?id|zoneID|region|arch|instance-?type|machine-family|(gke-)?accelerator|windows-build)"
    r"|(karpenter\.[\w.]+|eks\.amazonaws\.com)/(instance|sku)-.*|nvidia\.com/gpu\..*|productName|architecture|brand"
    r"|cloud\.google\.com/gke-provisioning|kubernetes\.azure\.com/(mode|priority|os-sku)|version|declaredFeatures"
)
HARDWARE_WORD = re.compile(
    r"\d{1,7}|\d{0,3}xlarge|([a-z]{0,2}|inf|trn|hpc|mac|sxm|hbm|use|usw|euw|euc|apne|apse)"
    r"\d{1,4}[a-z]{0,4}(\d[a-z]?)?"
    r"|(us|eu|ap|sa|ca|me|af|il|mx|cn|uk|gov|europe|asia|australia|america|africa|canada|japan|north|south|east|west"
    r"|central|az){1,4}\d?|nano|micro|small|medium|large|metal|flex|standard|highmem|highcpu|highgpu|ultragpu|megagpu"
    r"|tesla|pcie|nvl|ampere|hopper|intel|amd|aws|nitro|xen|regular|dedicated|promo|inf|trn|hpc|s390x|ppc64le",
    re.IGNORECASE,
)

# Kubernetes' own messages, as far as `audit` compares them.
MESSAGE_WORDS = _words(
    """
    nodes are had has have is were was the that didn't don't did match satisfy node(s) plugin(s) taint(s) untolerated
    taint tolerate Pod's pod's affinity/selector affinity anti-affinity affinity/anti-affinity rules existing topology
    spread constraints missing required label Insufficient Too many free ports requested unschedulable preemption
    Preemption helpful scheduling No victims found incoming new claims deallocate cannot allocate all volume conflict
    PersistentVolume's persistent volumes find bind exceed max enough unbound immediate PersistentVolumeClaims
    persistentvolumeclaim resourceclaim being using with access mode same name and or of in by due eligible
    preemptionPolicy prefilter result NodeAffinity schedule disk kubeplace exceeded quota used limited forbidden must
    specify
    """
)
SPARK_WORDS = _words(
    """
    kubernetes cores instances memoryOverhead minMemoryOverhead memoryOverheadFactor pyspark offHeap size allocation
    dynamicAllocation minExecutors maxExecutors initialExecutors resource amount vendor request limit container image
    label annotation volumes persistentVolumeClaim hostPath nfs options claimName storageClass sizeLimit path port ui
    blockManager podTemplateFile
    """
)

# Fields that no schema lists: those that saving adds, and those that a policy may read inside a dropped field.
_OTHER_FIELDS = _words(
    """
    architecture bootID kernelVersion kubeProxyVersion machineID operatingSystem osImage systemUUID lastTransitionTime
    allowPrivilegeEscalation capabilities add drop privileged procMount readOnlyRootFilesystem runAsGroup runAsNonRoot
    runAsUser fsGroup seccompProfile appArmorProfile seLinuxOptions sysctls valueFrom secretKeyRef httpGet tcpSocket
    trainer trainingRuntimeSpec podTemplateOverrides podSpecOverrides
    """
)
# Words that kubeplace looks for inside longer ones. An alias ends with those that its word had.
MARKS = re.compile("gpu|nvidia|accelerator|device|plugin")
KEY_MARKS = re.compile(
    "|".join([MARKS.pattern, *TROUBLE_WORDS, "inject|sidecar|proxy|agent|cpu|mem|zone|uuid|serial"])
    + "|(?:instance|machine|server)id$|(?:host|node|name|id)$"
)


def is_public(word: str) -> bool:
    return word in words() or bool(_VERSION_OR_SIZE.fullmatch(word))


@cache
def words() -> frozenset[str]:
    kinds = {kind.partition(".")[0] for kind in (*KINDS, *budgets.WITHOUT_SCALE)}
    return _READ_BY_RULES | CHOICES | kinds | set(map(plural, kinds))


@cache
def key_words() -> frozenset[str]:
    return KEY_WORDS | {kind.lower() for kind in KINDS}


@cache
def domains() -> frozenset[str]:
    groups = {version.rpartition("/")[0] for kind in KINDS.values() for version in kind.api_versions}
    return _DOMAINS | {group for group in groups if "." in group}


@cache
def fields() -> frozenset[str]:
    return _OTHER_FIELDS | {name for kind in KINDS.values() for name, _ in _fields_in(kind.reader)}


@cache
def dropped_fields() -> frozenset[str]:
    return fields() - {name for kind in KINDS.values() for name, reader in _fields_in(kind.reader) if reader}


def _fields_in(reader: Reader) -> Iterator[tuple[str, Reader | None]]:
    for name, inner in reader.fields.items():
        yield name, inner
        if inner:
            yield from _fields_in(inner)

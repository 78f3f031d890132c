"""Short ways to write Karpenter's objects, and to read a run with it. The instance types' prices are invented."""

from collections import Counter

from builders import CASES, HOST, REQUIRED, ZONE, node, workload

import kubeplace as kp

TYPES = CASES / "karpenter/instance-types.csv"
POOL, TYPE, CAPACITY = "karpenter.sh/nodepool", "node.kubernetes.io/instance-type", "karpenter.sh/capacity-type"
ARCH = "kubernetes.io/arch"


def rule(key, operator, *values, **more):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {}), **more}


USUAL = [rule(ARCH, "In", "amd64"), rule(CAPACITY, "In", "on-demand"), rule(TYPE, "NotIn", "gpu-1", "gpu-4", "gpu-8")]


def pool(name="default", requirements=USUAL, labels=None, template=None, after="Never", disruption=None, **spec):
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    claim = {"nodeClassRef": node_class, "requirements": list(requirements), **(template or {})}
    spec |= {
        "template": {"metadata": {"labels": labels or {}}, "spec": claim},
        "disruption": {"consolidateAfter": after, **(disruption or {})},
    }
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}


AWS, AUTO_MODE = ("karpenter.k8s.aws/v1", "EC2NodeClass"), ("eks.amazonaws.com/v1", "NodeClass")
AZURE, KWOK = ("karpenter.azure.com/v1beta1", "AKSNodeClass"), ("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass")
UNKNOWN = ("cloud.example.com/v1", "CloudNodeClass")


def pool_of(provider=AWS, name="default", node_class="default", requirements=(), **settings):
    reference = {"group": provider[0].partition("/")[0], "kind": provider[1], "name": node_class}
    return pool(name, requirements, template={"nodeClassRef": reference}, **settings)


def node_class(provider=AWS, name="default", **spec):
    usual = {"role": "nodes", "amiSelectorTerms": [{"alias": "al2023@latest"}]} if provider is AWS else {}
    return {"apiVersion": provider[0], "kind": provider[1], "metadata": {"name": name}, "spec": usual | spec}


def ec2_type(name="m5.xlarge", cores=4, **more):
    """An entry of `aws ec2 describe-instance-types`, with addresses for 58 pods."""
    network = {"MaximumNetworkInterfaces": 4, "Ipv4AddressesPerInterface": 15}
    size = {"VCpuInfo": {"DefaultVCpus": cores}, "MemoryInfo": {"SizeInMiB": 4096 * cores}}
    return {"InstanceType": name, **size, "NetworkInfo": network, **more}


M5 = ec2_type()


def machine(name, kind="compute-16", zone="a", capacity="on-demand", of="default", **more):
    """One of Karpenter's nodes, of a type of the table whose memory is twice its cores."""
    cores = int(kind.rpartition("-")[2])
    labels = {POOL: of, TYPE: kind, CAPACITY: capacity, ZONE: zone, ARCH: "amd64", **more.pop("labels", {})}
    return node(name, cpu=str(cores), memory=f"{2 * cores}Gi", labels=labels, **more)


def app(name, replicas=1, annotations=None, **spec):
    manifest = workload("Deployment", name, replicas, **{"terminationGracePeriodSeconds": 0, **spec})
    if annotations:
        manifest["spec"]["template"]["metadata"]["annotations"] = annotations
    return manifest


def asking(resource, amount, replicas=1, **spec):
    manifest = app("web", replicas, cpu="1", **spec)
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {resource: amount}
    return manifest


def term(app, key=HOST):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def apart(app, key=HOST):
    return {"podAntiAffinity": {REQUIRED: [term(app, key)]}}


def spread(app, key=ZONE, when="DoNotSchedule", **more):
    return [{"maxSkew": 1, "whenUnsatisfiable": when, **term(app, key), **more}]


def budget(app, **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}


def play(*objects, actions=(), until=None, config=None, types=TYPES, seed=0, **flags):
    cluster = objects[0] if isinstance(objects[0], kp.Cluster) else kp.load(*objects)
    karpenter = kp.Karpenter(types, **flags)
    return kp.simulate(cluster, actions, until=until, autoscaler=karpenter, config=config, seed=seed)


def labels_of_nodes(cluster):
    return {obj["metadata"]["name"]: obj["metadata"]["labels"] for obj in cluster.manifests() if obj["kind"] == "Node"}


def fleet(run, *keys):
    """How many nodes there are at the end with each value of some labels, by default of each instance type."""
    return Counter("/".join(labels[key] for key in keys or [TYPE]) for labels in labels_of_nodes(run.cluster).values())


def times(run, event):
    return run.events[run.events["event"] == event]["time"].tolist()


def said(run):
    """What Karpenter said of the first pod that is still Pending."""
    return run.pending["message"][0].partition("Karpenter")[2]

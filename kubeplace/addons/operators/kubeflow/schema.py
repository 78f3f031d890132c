"""The schemas of PyTorchJob and MPIJob, which share Kubeflow's replica specs and run policy."""

from collections.abc import Iterator

from kubeplace.core.model import Obj
from kubeplace.core.schema import (
    Finding,
    Kind,
    Reader,
    Rule,
    conditions,
    count,
    custom_resource,
    flag,
    one_of,
    pod,
    prepared,
    ruled,
    struct,
)


def _only_one(role: Obj) -> Iterator[Finding]:
    if role.get("replicas", 1) != 1:
        yield Finding(("replicas",), "must be 1.")


def _at_least_one(role: Obj) -> Iterator[Finding]:
    if not role.get("replicas"):
        yield Finding(("replicas",), "must be 1 or more.")


def _has_pytorch_container(role: Obj) -> Iterator[Finding]:
    if all(container["name"] != "pytorch" for container in role["template"]["spec"]["containers"]):
        yield Finding(("template", "spec", "containers"), "must have one that is named pytorch.")


def _not_empty(roles: Obj) -> Iterator[Finding]:
    if not roles:
        yield Finding((), "must have a Master or a Worker.")


def _capitalized(roles: object) -> object:
    """Normalize the role names, which the training operator matches case-insensitively."""
    return {str(name).capitalize(): role for name, role in roles.items()} if isinstance(roles, dict) else roles


def _role(*rules: Rule) -> Reader:
    policy = one_of("", "Always", "OnFailure", "Never", "ExitCode")
    return ruled(struct("template", replicas=count, template=pod.custom_template, restartPolicy=policy), *rules)


def _kind(versions: str, plural: str, spec: Reader) -> Kind:
    status = struct("", None, conditions=conditions)
    return custom_resource("kubeflow.org", versions, plural, namespaced=True, required="spec", spec=spec, status=status)


_run_policy = struct(
    "",
    "activeDeadlineSeconds cleanPodPolicy managedBy ttlSecondsAfterFinished",
    suspend=flag,
    backoffLimit=count,
    schedulingPolicy=struct("", None, minAvailable=count),
)
_pytorch_roles = struct(Master=_role(_only_one, _has_pytorch_container), Worker=_role(_has_pytorch_container))
_pytorch = struct(
    "pytorchReplicaSpecs",
    "nprocPerNode",
    pytorchReplicaSpecs=prepared(ruled(_pytorch_roles, _not_empty), _capitalized),
    elasticPolicy=struct("", None, minReplicas=count, maxReplicas=count),
    runPolicy=_run_policy,
)
_mpi = struct(
    "mpiReplicaSpecs",
    "cleanPodPolicy mainContainer mpiImplementation runLauncherAsWorker slotsPerWorker sshAuthMountPath",
    mpiReplicaSpecs=struct("Launcher", Launcher=_role(_only_one), Worker=_role(_at_least_one)),
    launcherCreationPolicy=one_of("", "AtStartup", "WaitForWorkersReady"),
    runPolicy=_run_policy,
)

KINDS = {"PyTorchJob": _kind("v1", "pytorchjobs", _pytorch), "MPIJob": _kind("v2beta1 v1", "mpijobs", _mpi)}

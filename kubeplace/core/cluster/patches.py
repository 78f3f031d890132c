"""The kubectl commands that change a pod's spec, or a workload's template, in a real cluster."""

import json
from collections.abc import Sequence

from kubeplace.core import workloads
from kubeplace.core.cluster.controllers import workload_of
from kubeplace.core.cluster.edits import custom_patch_command, kubectl, kubectl_object
from kubeplace.core.model import JOB_UID_LABELS, Obj, Pod, Ref, Store, dig, replaced
from kubeplace.core.workloads import CustomResource, parent_of

MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "volumes": "name",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
}
_SET_BY_ADMISSION = dict.fromkeys(("priority", "preemptionPolicy"))
_JOB_UIDS = dict.fromkeys(JOB_UID_LABELS)


def needs_recreating(store: Store, reference: str, in_place: bool) -> bool:
    """Whether the object must be deleted and recreated, because most fields of a Pod or a Job are immutable."""
    return not in_place if Ref.of(reference).kind == "Pod" else workloads.kind_of(reference, store).is_immutable


def workload_commands(store: Store, workload: Obj) -> str:
    """The commands that change the store's workload into `workload`, which differs in its templates."""
    new = workloads.of(workload, store)
    old = workloads.of(workload_of(store, new.reference), store)
    if not isinstance(new, CustomResource):
        before, after = (owner.written_spec(owner.pod_sets[0]) for owner in (old, new))
        return patch_commands(store, new.reference, before, after, in_place=False)
    lines = [custom_patch_command(old.manifest, workload)]
    if new.keeps_old_pods:
        changed = [pod_set for pod_set in new.pod_sets if pod_set not in old.pod_sets]
        for pod_set in changed:
            labels = pod_set.template["metadata"]["labels"]
            selector = ",".join(f"{key}={labels[key]}" for key in new.set_labels)
            lines.append(kubectl("delete", "pods", "-l", selector, "-n", new.namespace))
    return "\n".join(lines)


def patch_commands(store: Store, reference: str, old: Obj, new: Obj, in_place: bool) -> str:
    """The commands that change the pod spec of a pod or a built-in workload from `old` to `new`."""
    spec = {name: value for name, value in strategic_patch(old, new).items() if name not in _SET_BY_ADMISSION}
    patch: Obj = {"spec": spec} if Ref.of(reference).kind == "Pod" else {"spec": {"template": {"spec": spec}}}
    workload = store.find(reference) or {"metadata": {}}
    if Ref.of(reference).kind == "CronJob":
        return _cron_job_command(reference, patch)
    if needs_recreating(store, reference, in_place):
        lines = [f"{fresh_copy(reference, patch)} | {kubectl('replace', '--force', '-f', '-')}"]
        if (parent := parent_of(workload)) and Ref.of(parent).kind == "CronJob":  # or its next run is stuck again
            lines.insert(0, _cron_job_command(parent, patch))
        return "\n".join(lines)
    lines = [kubectl("patch", *kubectl_object(reference), "-p", json.dumps(patch))]
    if dig(workload, "spec").get("paused"):
        lines.append(kubectl("rollout", "resume", *kubectl_object(reference)))
    if _keeps_old_pods(reference, workload):
        lines += delete_commands([pod for pod in store.pods_of(reference) if pod.waiting])
    return "\n".join(lines)


def _cron_job_command(reference: str, job_patch: Obj) -> str:
    return kubectl("patch", *kubectl_object(reference), "-p", json.dumps({"spec": {"jobTemplate": job_patch}}))


def fresh_copy(reference: str, patch: Obj) -> str:
    """A command that prints a live Pod or Job, patched, without the fields that the API server must set again."""
    if Ref.of(reference).kind == "Pod":
        patch = {"spec": patch.get("spec", {}) | _SET_BY_ADMISSION | {"nodeName": None}}
    elif Ref.of(reference).kind == "Job":
        patch = replaced(patch, "spec", "template", "metadata", value={"labels": _JOB_UIDS})
        patch = {"metadata": {"labels": _JOB_UIDS}, "spec": patch["spec"] | {"selector": None}}
    patched = kubectl("patch", "--local", "-f", "-", "-o", "json", "-p", json.dumps(patch))
    return f"{kubectl('get', *kubectl_object(reference), '-o', 'json')} | {patched}"


def delete_commands(pods: Sequence[Pod]) -> list[str]:
    names: dict[str, list[str]] = {}
    for pod in pods:
        names.setdefault(pod.cls.namespace, []).append(f"pod/{pod.name}")
    return [kubectl("delete", *each, "-n", namespace) for namespace, each in names.items()]


def _keeps_old_pods(reference: str, workload: Obj) -> bool:
    """Whether the controller would leave a Pending pod as it is. A StatefulSet waits for it to be Ready first."""
    on_delete = dig(workload, "spec", "updateStrategy").get("type") == "OnDelete"
    return on_delete or workloads.kind_of(reference).keeps_old_pods


def strategic_patch(old: Obj, new: Obj) -> Obj:
    """A strategic merge patch. It finds containers by name, and leaves alone the fields dropped at load."""
    patch: Obj = {name: None for name in old if name not in new}
    for name, value in new.items():
        if value == old.get(name):
            continue
        if isinstance(value, dict):
            value = strategic_patch(old.get(name, {}), value)
        elif name in MERGE_KEYS:
            value = _merged(old.get(name, []), value, MERGE_KEYS[name])
        patch[name] = value
    return patch


def _merged(old: list[Obj], new: list[Obj], key: str) -> list[Obj]:
    before, after = ({entry.get(key): entry for entry in entries} for entries in (old, new))
    if len(before) < len(old):
        return [*new, {"$patch": "replace"}]
    gone = [{key: name, "$patch": "delete"} for name in before if name not in after]
    return gone + [
        {key: name} | strategic_patch(before.get(name, {}), e) for name, e in after.items() if e != before.get(name)
    ]

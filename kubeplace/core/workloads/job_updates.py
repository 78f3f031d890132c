"""Which changes the API server takes to the template of a Job that exists."""

from kubeplace.core.model import (
    DIGEST,
    KubernetesVersion,
    Obj,
    containers_of,
    deep_copy,
    dig,
    digest_of,
    replaced,
    same_template,
)

_PLACEMENT = ("nodeSelector", "schedulingGates", "tolerations")


def takes_new_template(old: Obj, new: Obj, version: KubernetesVersion) -> bool | None:
    """Only a suspended Job takes one, and only in some fields.

    None if the rest differs in nothing but its digest, which may stand for an annotation as well as for a command.
    """
    if not dig(old, "spec").get("suspend"):
        return False
    status, gates = dig(old, "status"), version.gates
    has_started = "startTime" in status
    has_stopped = any(c.get("type") == "Suspended" and c.get("status") == "True" for c in status.get("conditions", ()))
    is_idle = not status.get("active") and (has_stopped or not has_started)
    placement = is_idle if "MutableSchedulingDirectivesForSuspendedJobs" in gates else not has_started
    resources = is_idle and "MutablePodResourcesForSuspendedJobs" in gates
    before, after = (_fixed_part(dig(job, "spec", "template"), placement, resources) for job in (old, new))
    if same_template(before, after):
        return True
    return None if placement and same_template(before | {"metadata": {}}, after | {"metadata": {}}) else False


def _fixed_part(template: Obj, without_placement: bool, without_resources: bool) -> Obj:
    spec, metadata = deep_copy(dig(template, "spec")), dig(template, "metadata")
    if without_placement:
        spec = {name: value for name, value in spec.items() if name not in _PLACEMENT}
        spec["affinity"] = replaced(dig(spec, "affinity"), "nodeAffinity", value=None)
        metadata = {"annotations": {DIGEST: digest_of(template)}}
    for container in containers_of(spec) if without_resources else ():
        container.pop("resources", None)
    return {"metadata": metadata, "spec": spec}

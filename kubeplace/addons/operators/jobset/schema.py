"""The schema of JobSet."""

from collections.abc import Iterator

from kubeplace.core.model import Obj, dig
from kubeplace.core.schema import (
    Finding,
    checks,
    conditions,
    count,
    custom_resource,
    flag,
    job_spec_with,
    list_of,
    one_of,
    parts,
    pod,
    ruled,
    struct,
    structs,
    text,
)


def _check_job(job: Obj) -> Iterator[Finding]:
    if job.get("completionMode", "Indexed") == "Indexed" and "parallelism" in job and "completions" not in job:
        yield Finding(("completions",), "is required beside parallelism, as a JobSet's Jobs are Indexed by default.")
    if job["template"]["spec"].get("restartPolicy") == "Always":
        yield Finding(("template", "spec", "restartPolicy"), "must be Never or OnFailure for this kind.")


def _check_dependencies(spec: Obj) -> Iterator[Finding]:
    earlier: list[str] = []
    for i, job in enumerate(spec["replicatedJobs"]):
        for j, dependency in enumerate(job.get("dependsOn", ())):
            path = ("replicatedJobs", i, "dependsOn", j)
            if dependency["name"] not in earlier:
                yield Finding((*path, "name"), "must name a replicated job that is listed earlier.")
            elif dig(spec, "startupPolicy").get("startupPolicyOrder") == "InOrder":
                yield Finding(path, "cannot be set together with the startupPolicyOrder InOrder.")
        earlier.append(job["name"])


_job = struct("spec", metadata=parts.metadata_with(text), spec=ruled(job_spec_with(pod.custom_template), _check_job))
_replicated_jobs = structs(
    "name template",
    "groupName",
    name=parts.short_name,
    replicas=count,
    template=_job,
    dependsOn=structs("name status", name=text, status=one_of("Ready", "Complete")),
)
_failure_rules = structs(
    "action", None, name=text, action=text, onJobFailureReasons=parts.texts, targetReplicatedJobs=parts.texts
)
_spec = struct(
    "replicatedJobs",
    "coordinator managedBy network successPolicy ttlSecondsAfterFinished",
    replicatedJobs=ruled(_replicated_jobs, checks.distinct("name", lambda job: job["name"])),
    suspend=flag,
    startupPolicy=struct(startupPolicyOrder=one_of("AnyOrder", "InOrder")),
    failurePolicy=struct("", "restartStrategy", maxRestarts=count, rules=_failure_rules),
    volumeClaimPolicies=list_of(struct("", None), {}),
)
_status = struct(
    "",
    None,
    conditions=conditions,
    terminalState=text,
    restartsCountTowardsMax=count,
    replicatedJobsStatus=structs("", None, name=text, succeeded=count),
)

SPEC = ruled(_spec, _check_dependencies)
KINDS = {
    "JobSet": custom_resource(
        "jobset.x-k8s.io",
        "v1alpha2",
        "jobsets",
        namespaced=True,
        required="spec",
        spec=SPEC,
        status=_status,
    )
}

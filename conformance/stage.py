"""A scenario's objects on a real control plane, with stand-ins for the kubelets and the storage drivers."""

import time
from contextlib import suppress
from typing import Any

from conformance.controlplane import ApiError, ControlPlane, collection, path_of, wait_for
from kubeplace.core.model import RESOURCE_CLAIM, controller_of, storage
from kubeplace.core.model.budgets import BUDGET
from kubeplace.core.model.objects import ZONE, Obj, deep_copy, dig, key_of, reference_to, replaced
from kubeplace.core.model.pods import CLAIM_STATUSES, Pod, claim_names
from kubeplace.core.workloads import WORKLOADS

GATE = "schedulingGates"  # holds each new pod until all that it depends on is in place

_GATED = {GATE: [{"name": "example.com/ready"}]}
_ADMISSION_READS = ("Namespace", "PriorityClass", "RuntimeClass", storage.CLASS)
_WORKLOAD_CONTROLLERS = ["deployment", "replicaset", "statefulset", "replicationcontroller"]
_NOISE = {GATE, "managedFields", "resourceVersion"}


class Stage:
    def __init__(self, plane: ControlPlane, scenario: Obj) -> None:
        self.plane = plane
        self._created: dict[str, Obj] = {}
        self._seen: dict[str, Obj] = {}
        scaled = any("scale" in step for step in scenario["steps"])
        for obj in sorted(scenario["objects"], key=lambda obj: obj["kind"] not in _ADMISSION_READS):
            self.create(obj, gated=obj["kind"] in WORKLOADS)
            if obj["kind"] in _ADMISSION_READS:
                time.sleep(0.05)  # admission reads them from a cache
        self._kinds = {obj["kind"]: obj["apiVersion"] for obj in scenario["objects"]} | {"Pod": "v1"}
        controllers = _WORKLOAD_CONTROLLERS * scaled
        controllers += ["disruption"] * (BUDGET in self._kinds) + ["ephemeral-volume"] * (storage.CLAIM in self._kinds)
        controllers += ["resourceclaim-controller"] * (RESOURCE_CLAIM in self._kinds)
        if controllers:
            plane.start_controllers(f"--controllers={','.join(controllers)}", "--kube-api-qps=500")
        if scaled:
            self._kinds["ReplicaSet"] = "apps/v1"
            deployments = [obj for obj in self._created.values() if obj["kind"] == "Deployment"]
            wait_for(lambda: all(dig(self._get(obj), "status", "conditions") for obj in deployments), "ReplicaSets")

    def create(self, obj: Obj, gated: bool = False) -> Obj:
        obj = deep_copy(obj)
        metadata = obj["metadata"]
        for owner in metadata.get("ownerReferences", ()):
            owner["uid"] = self._created[f"{owner['kind']}/{metadata['namespace']}/{owner['name']}"]["metadata"]["uid"]
        if gated:
            obj["spec"].get("template", obj)["spec"].update(_GATED)
        terminating = metadata.pop("deletionTimestamp", None)
        stored = self._created[reference_to(obj)] = self.plane.create(obj)
        if terminating:
            self.plane.call("DELETE", path_of(obj))  # with no kubelet and no controller, it never finishes
        return stored

    def delete(self, reference: str) -> None:
        self.plane.call("DELETE", path_of(self._created[reference]), {"gracePeriodSeconds": 0})
        uid = self._created[reference]["metadata"]["uid"]
        for claim in self._list(RESOURCE_CLAIM) if RESOURCE_CLAIM in self._kinds else ():
            if (controller_of(claim) or {}).get("uid") == uid:
                with suppress(ApiError):  # as the garbage collector would, unless the claim controller is first
                    self.plane.call("DELETE", path_of(claim))

    def bind(self, pod: Obj, node: str) -> None:
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"kind": "Node", "name": node}}
        self.plane.call("POST", f"{path_of(pod)}/binding", binding)

    def start(self, pod: Obj, minute: int) -> None:
        """What a kubelet would report."""
        started = f"2026-01-02T{minute // 60:02}:{minute % 60:02}:00Z"
        status = {"phase": "Running", "startTime": started, "conditions": [{"type": "Ready", "status": "True"}]}
        self.plane.call("PATCH", f"{path_of(pod)}/status", {"status": status})

    def scale_up(self, workload: str) -> Obj:
        """Have the workload's controller make one more pod, and return that pod."""
        self._scale(workload, 1)
        return wait_for(lambda: next((p for p in self._list("Pod") if GATE in p["spec"]), None), f"pod of {workload}")

    def scale_down(self, workload: str, pending: Obj) -> None:
        self._scale(workload, -1)
        wait_for(lambda: key_of(pending) not in map(key_of, self._list("Pod")), f"end of {key_of(pending)}")

    def wait_for_controllers(self, pod: Obj) -> None:
        """Until the pod's claims are made, and each budget's status has caught up with the pods."""
        ephemeral = {"volumes": [volume for volume in pod["spec"].get("volumes", ()) if "ephemeral" in volume]}
        if names := set(claim_names(pod["metadata"]["name"], ephemeral)):
            wait_for(lambda: names <= {c["metadata"]["name"] for c in self._list(storage.CLAIM)}, "ephemeral claims")
        if made := sum("resourceClaimTemplateName" in entry for entry in pod["spec"].get("resourceClaims", ())):
            wait_for(lambda: len(dig(self._get(pod), "status", CLAIM_STATUSES)) == made, "ResourceClaims")
        if BUDGET in self._kinds:
            pods = [Pod.of(obj) for obj in self._list("Pod")]
            wait_for(lambda: all(_is_current(budget, pods) for budget in self._list(BUDGET)), "budget status")

    def serve_claims(self, pod: Obj) -> None:
        """Finish what the scheduler began for the pod's claims, as the volume controller and a driver would."""
        names = claim_names(pod["metadata"]["name"], pod["spec"])
        claims = self._list(storage.CLAIM) if names else []
        waiting = [
            claim for claim in claims if claim["metadata"]["name"] in names and not storage.Claim(claim).volume_name
        ]
        if not waiting or not self._is_binding(pod):
            return
        volumes = {dig(volume, "spec", "claimRef").get("uid"): volume for volume in self._list(storage.VOLUME)}
        for claim in waiting:
            node = storage.Claim(claim).selected_node
            if volume := volumes.get(claim["metadata"]["uid"]) or (node and self._provision(claim, node)):
                self.plane.call("PATCH", f"{path_of(volume)}/status", {"status": {"phase": "Bound"}})
                bound = {"metadata": {"annotations": {storage.BIND_COMPLETED: "yes"}}}
                self.plane.call("PATCH", path_of(claim), bound | {"spec": {"volumeName": key_of(volume)}})

    def changes(self) -> tuple[list[Obj], list[str]]:
        """The objects that are new or changed since the last call, and those that are gone."""
        kinds = {"Pod", storage.CLAIM, storage.VOLUME, RESOURCE_CLAIM} if self._seen else self._kinds.keys()
        now = {reference_to(obj): _plain(obj) for kind in self._kinds if kind in kinds for obj in self._list(kind)}
        seen, self._seen = self._seen, now or {"": {}}
        gone = [name for name in seen if name not in now and name.partition("/")[0] in kinds]
        return [obj for name, obj in now.items() if obj != seen.get(name)], gone

    def _is_binding(self, pod: Obj) -> bool:
        log = (self.plane.dir / "kube-scheduler.log").read_bytes()
        mark = f'"pod":{{"name":"{pod["metadata"]["name"]}"'.encode()
        return any(mark in line for line in log[-200_000:].splitlines() if b'"msg":"BindPodVolumes"' in line)

    def _provision(self, claim: Obj, node: str) -> Obj:
        zone = dig(self._created[f"Node/{node}"], "metadata", "labels").get(ZONE)
        driver = self._created[f"{storage.CLASS}/{storage.Claim(claim).class_name}"]["provisioner"]
        here = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]}
        spec = {field: claim["spec"][field] for field in ("accessModes", "storageClassName", "volumeMode")} | {
            "capacity": claim["spec"]["resources"]["requests"],
            "claimRef": {field: claim["metadata"][field] for field in ("namespace", "name", "uid")},
            "csi": {"driver": driver, "volumeHandle": claim["metadata"]["uid"]},
        }
        spec = replaced(spec, "nodeAffinity", value=zone and {"required": here})
        metadata = {"name": f"pvc-{claim['metadata']['name']}"}
        return self.plane.create({"apiVersion": "v1", "kind": storage.VOLUME, "metadata": metadata, "spec": spec})

    def _scale(self, workload: str, change: int) -> None:
        current = self._get(self._created[workload])
        self.plane.call("PATCH", path_of(current), {"spec": {"replicas": current["spec"]["replicas"] + change}})

    def _get(self, obj: Obj) -> Obj:
        return self.plane.call("GET", path_of(obj))

    def _list(self, kind: str) -> list[Obj]:
        type_of = {"apiVersion": self._kinds[kind], "kind": kind}
        path = collection(type_of | {"metadata": {}}).replace("/namespaces/default", "")
        return [type_of | obj for obj in self.plane.call("GET", path)["items"]]


def _is_current(budget: Obj, pods: list[Pod]) -> bool:
    app, status = budget["spec"]["selector"]["matchLabels"]["app"], budget["status"]
    covered = (pod for pod in pods if pod.cls.labels["app"] == app and pod.cls.namespace == "default")
    healthy = sum(pod.ready and not pod.terminating for pod in covered)
    return bool(status.get("observedGeneration") and status["currentHealthy"] == healthy)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {field: _plain(inner) for field, inner in value.items() if field not in _NOISE}
    return [_plain(inner) for inner in value] if isinstance(value, list) else value

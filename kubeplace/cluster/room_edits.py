"""Edits that make room for a pod without touching it."""

import json
import shlex
from dataclasses import dataclass, field

from kubeplace.cluster.edits import Apply, Edit, call, kubectl, kubectl_object
from kubeplace.cluster.patches import delete_commands, fresh_copy
from kubeplace.errors import InputError
from kubeplace.model.objects import Obj, replaced
from kubeplace.model.pods import Pod
from kubeplace.model.store import Store

_SECONDS_TO_SETTLE = 5


@dataclass(frozen=True)
class Evict(Edit):
    """Take pods off their nodes. They are made again, and so queue behind the pods that already wait."""

    pods: tuple[Pod, ...]
    waiting: str | None  # the pod that is to get their room, unless a rollout will rename it

    def apply(self, store: Store) -> None:
        for pod in self.pods:
            store.remove_pod(_present(store, pod.key).key)
            store.put_pod(Pod.of(_made_again(pod)))

    def python(self) -> str:
        deletions = [call("delete", f"pod/{pod.key}") for pod in self.pods]
        return ".".join([*deletions, call("apply", *map(_made_again, self.pods))])

    def kubectl(self, store: Store) -> str:
        owned, bare = [pod for pod in self.pods if pod.is_replaced], [pod for pod in self.pods if not pod.is_replaced]
        files = [f"{pod.cls.namespace}.{pod.name}.json" for pod in bare]
        lines = [
            f"{fresh_copy(f'Pod/{pod.key}', {})} > {shlex.quote(file)} && {delete_commands([pod])[0]}"
            for pod, file in zip(bare, files, strict=True)
        ]
        if nodes := list(dict.fromkeys(pod.node for pod in owned if pod.node)):
            # The cordon keeps the replacements from going straight back.
            pause = f"sleep {_SECONDS_TO_SETTLE}"
            lines += [kubectl("cordon", *nodes), *delete_commands(owned), pause, kubectl("uncordon", *nodes)]
        if bare:
            target = kubectl_object(f"Pod/{self.waiting}")
            placed = kubectl("wait", "--for=condition=PodScheduled", *target, "--timeout=6m")
            lines.append(placed if self.waiting else f"sleep {3 * _SECONDS_TO_SETTLE}")
        return "\n".join(lines + [kubectl("create", "-f", file) for file in files])


@dataclass(frozen=True)
class SetMaxUnavailable(Edit):
    """Let a Deployment's rollout take more pods down, whereupon its controller removes the old pods `retiring`."""

    deployment: str
    count: int
    retiring: tuple[str, ...] = ()
    loaded: Obj | None = field(default=None, compare=False, repr=False)  # the Deployment, for `python`

    def apply(self, store: Store) -> None:
        if workload := store.find(self.deployment):
            store.put(self._set_in(workload))
        for key in self.retiring:
            store.remove_pod(_present(store, key).key)

    def python(self) -> str:
        first = call("apply", *([self._set_in(self.loaded)] if self.loaded else []))
        return ".".join([first, *(call("delete", f"pod/{key}") for key in self.retiring)])

    def kubectl(self, store: Store) -> str:
        return kubectl("patch", *kubectl_object(self.deployment), "-p", json.dumps(self._set_in({})))

    def _set_in(self, workload: Obj) -> Obj:
        return replaced(workload, "spec", "strategy", "rollingUpdate", "maxUnavailable", value=self.count)


@dataclass(frozen=True)
class AddNodes(Apply):
    request: str  # what to ask the provider for

    def kubectl(self, store: Store) -> str:
        return f"# kubectl cannot do this. At your provider: {' '.join(self.request.split())}"


@dataclass(frozen=True)
class AddPriorityClass(Apply):
    def kubectl(self, store: Store) -> str:
        (made,) = self.manifests
        return kubectl("create", "priorityclass", made["metadata"]["name"], f"--value={made['value']}")


@dataclass(frozen=True)
class ReplaceClaim(Apply):
    """Make an unbound claim again with another StorageClass, which is immutable."""

    def kubectl(self, store: Store) -> str:
        (claim,) = self.manifests
        reference = f"pvc/{claim['metadata']['namespace']}/{claim['metadata']['name']}"
        patch = {"spec": {"storageClassName": claim["spec"]["storageClassName"]}}
        return f"{fresh_copy(reference, patch)} | {kubectl('replace', '--force', '-f', '-')}"


def _present(store: Store, key: str) -> Pod:
    if key not in store.pods:
        raise InputError(f"The pod {key} is no longer in this cluster.")
    return store.pods[key]


def _made_again(pod: Pod) -> Obj:
    return replaced(pod.unbound().manifest, "metadata", "creationTimestamp", value=None)

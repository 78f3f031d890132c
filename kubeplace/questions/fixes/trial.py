"""Verify a candidate fix: make its changes on a copy of the cluster, schedule the whole queue, and read the result."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from kubeplace.core.admission import admit_pod
from kubeplace.core.cluster import Edit, needs_recreating
from kubeplace.core.model import Pod, Ref, Store, as_text, counted, gpus, listed
from kubeplace.core.scheduler import AVOIDED, Rejection, Scheduler, place_all
from kubeplace.questions.diagnosis import unhealthy_taint_test
from kubeplace.questions.fixes.edits import Evict, SpecPatch
from kubeplace.questions.fixes.operators import put_back_warnings, why_not_tolerated, without_written_tolerations
from kubeplace.questions.fixes.rollouts import unblocking_rollout
from kubeplace.questions.fixes.steps import Situation, Step
from kubeplace.questions.fixes.trial_start import trial_start

_MAX_DAEMONS = 100
_OS = "kubernetes.io/os"
_PLATFORM = {_OS: "operating system", "kubernetes.io/arch": "architecture"}


@dataclass(frozen=True)
class VerifiedFix:
    """A fix that worked in a trial."""

    base: Store  # the cluster to which the edits were made
    steps: tuple[Step, ...]
    edits: tuple[Edit, ...]
    command: str
    pod: str
    node: str
    side_effects: tuple[str, ...]
    harm: float
    placed: Mapping[str, str]  # the node of each of the workload's stuck pods that it places
    left: int  # how many pods of the workload stay stuck
    stopped: tuple[str, ...]  # the running pods of other workloads that it evicts or preempts
    lost: tuple[str, ...]  # the stopped pods that do not run again
    follows_schedule: bool = False  # whether `base` is the user's cluster after its Pending pods were placed

    @property
    def summary(self) -> str:
        text = "; ".join(step.summary for step in self.steps)
        return text[0].upper() + text[1:]


class Attempt:
    """One run of the queue after some steps. Raises InputError if Kubernetes would refuse them."""

    def __init__(self, root: Situation, steps: tuple[Step, ...], ignored: Container[str]) -> None:
        """`ignored` are the workload's stuck pods that need no fix, or that no fix can help."""
        self.root, self.steps, self.base, self._ignored = root, steps, root.base, ignored
        self.edits, self.commands = list[Edit](), list[str]()
        start = trial_start(root, steps)
        store = start.store.copy()
        changes = [change for step in steps for change in step.changes]
        for edit in chain.from_iterable(step.before for step in steps):
            self._apply(edit, store)
        needed, self._tolerated = without_written_tolerations(root, changes)
        self._changes_template = bool(needed)  # otherwise the template is right, and only the pod needs the change
        target = root.target_for(needed) if needed else f"Pod/{root.pod.key}"
        self.spec_patch = SpecPatch.of(store, target, needed or changes) if changes else None
        if self.spec_patch:
            self._apply_spec_patch(self.spec_patch, store)
        for edit in chain.from_iterable(step.after for step in steps):
            self._apply(edit, store)
        self.scheduler = root.scheduler.on(store)
        self.outcome = place_all(
            self.scheduler, messages=False, fits_nowhere=start.fits_nowhere, admissions=start.admissions
        )
        self.pod = store.pods.get(root.pod.key)

    @cached_property
    def works(self) -> bool:
        if not self.pod or not self.pod.node or gpus(self.pod.demand) < gpus(self.root.pod.demand):
            return False
        node = self.scheduler.store.nodes[self.pod.node]
        if node.is_virtual and (self._evicted or self.outcome.preempted):
            return False  # a virtual node exists for one pod, and is removed with it
        if not node.ready or (any(map(unhealthy_taint_test(self.base), node.taints)) and not self.pod.belongs_to_node):
            return False
        if self._stalls_stateful_set():
            return False
        stays_pending = (pod.is_replaced and pod.key in self.outcome.stuck for pod in self._evicted)
        # Pods keep their names in a trial, so check that the pod did not just take a sibling's place.
        return not any(stays_pending) and (
            not self.spec_patch or self._running(self.scheduler.store) > self._running(self.base)
        )

    @cached_property
    def left(self) -> list[Pod]:
        """The pods of the workload that are still stuck."""
        pods = (self.scheduler.store.pods[key] for key in self.outcome.stuck if key not in self._ignored)
        return [pod for pod in pods if pod.workload == self.root.pod.workload]

    @property
    def newly_bound(self) -> list[str]:
        """The Pending pods that got a node."""
        return [key for key in self.outcome.bound if key in self.root.store.pods and self.root.store.pods[key].waiting]

    def verified(self) -> VerifiedFix:
        """Describe the fix, with its side effects and harm. Call it only if the attempt `works`."""
        assert self.pod and self.pod.node
        steps, edits, commands = self.steps, self.edits, self.commands
        if step := self._rollout_step():
            steps, edits = (*steps, step), self._with_rebuilt_patches([*step.before, *edits])
            commands = [step.before[0].kubectl(self.base), *commands]
        effects = [effect for step in steps for effect in step.side_effects]
        effects += [
            *self._effects_on_owner(),
            *put_back_warnings(self.base, edits),
            *self._effects_on_others(),
            *self._platform_warnings(),
            *as_text(self.scheduler.unchecked(self.pod)),
        ]
        stopped = sum(not pod.is_replaced or pod.key in self.outcome.stuck for pod, _ in self.outcome.preempted)
        restarts = bool(self._changes_template and self._running(self.base))
        harm = sum(step.harm for step in steps) + restarts + 3 * min(stopped, 2) + len(self._displaced) / 2
        if any(self._platform_warnings()):
            harm += 5
        command, side_effects = "\n".join(commands), tuple(dict.fromkeys(effects))
        freed = [
            self.pod.key,
            *(key for key in self.newly_bound if self.root.store.pods[key].workload == self.pod.workload),
        ]
        victims = [pod.key for pod in (*self._evicted, *self._preempted)]
        return VerifiedFix(
            *(self.base, steps, tuple(edits), command, self.pod.key, self.pod.node, side_effects, harm),
            placed={key: self.outcome.bound[key] for key in freed},
            left=len(self.left),
            stopped=tuple(victims),
            lost=tuple(key for key in victims if key not in self.outcome.bound),
        )

    def _with_rebuilt_patches(self, edits: list[Edit]) -> list[Edit]:
        """Rebuild each SpecPatch, since it may print its whole workload, which must include the earlier edits."""
        store, rebuilt = self.base.copy(), []
        for edit in edits:
            if isinstance(edit, SpecPatch):
                edit = SpecPatch.of(store, edit.target, edit.changes)
            edit.apply(store)
            rebuilt.append(edit)
        return rebuilt

    def _apply(self, edit: Edit, store: Store) -> None:
        self.commands.append(edit.kubectl(store))
        self.edits.append(edit)
        edit.apply(store)

    def _apply_spec_patch(self, edit: SpecPatch, store: Store) -> None:
        pod = self.root.pod
        if pod.belongs_to_node and len(self.root.siblings) > _MAX_DAEMONS:
            # The DaemonSet's other pods just replace themselves on their nodes, so change only this one.
            self.commands.append(edit.kubectl(store))
            self.edits.append(edit)
            store.put_pod(Pod.of(pod.manifest | {"spec": edit.change(pod.spec.manifest)}))
        else:
            self._apply(edit, store)
        if pod.key in store.pods and not store.find(self.root.target):  # a template has been through admission by now
            manifest = store.pods[pod.key].manifest
            without_priority = {
                name: value for name, value in manifest["spec"].items() if not name.startswith("priority")
            }
            admit_pod(manifest | {"spec": without_priority}, store)

    @cached_property
    def _evicted(self) -> list[Pod]:
        return [pod for edit in self.edits if isinstance(edit, Evict) for pod in edit.pods]

    @cached_property
    def _preempted(self) -> list[Pod]:
        """The preempted pods, except those that would lose their nodes without the fix too."""
        return [pod for pod, _ in self.outcome.preempted if (self.root.store.pods.get(pod.key) or pod).node]

    @cached_property
    def _displaced(self) -> list[str]:
        """The Pending pods that would get a node without the fix, and get none with it."""
        without, base = self.root.store.pods, self.base.pods
        return [k for k in self.outcome.stuck if k in without and without[k].node and k in base and not base[k].node]

    def _running(self, store: Store) -> int:
        return sum(bool(store.pods[pod.key].node) for pod in self.root.siblings if pod.key in store.pods)

    def _rollout_step(self) -> Step | None:
        """Return the step that raises maxUnavailable, if the fix's own rollout would stall without it."""
        target = self.root.target
        if not (self._changes_template and Ref.of(target).kind == "Deployment" and self._running(self.base)):
            return None
        if any(step.kind == "priority" for step in self.steps):  # the new pods outrank the old ones
            return None
        new = [pod for pod in self.scheduler.store.pods_of(target) if pod.node and pod.active]
        return unblocking_rollout(self._with_old_pods(), target, new)

    def _stalls_stateful_set(self) -> bool:
        """A StatefulSet replaces no old pod until its Pending one runs, so that one must fit beside the old ones."""
        is_stateful = Ref.of(self.root.target).kind == "StatefulSet"
        if not (self.pod and is_stateful and self._changes_template and self._running(self.base)):
            return False
        scheduler = self._with_old_pods()
        scheduler.state.put(new := self.pod.unbound())
        return not (scheduler.choose(new) or scheduler.make_room(new))

    def _with_old_pods(self) -> Scheduler:
        """A scheduler on the cluster with every edit but that of the template."""
        store = self.base.copy()
        for edit in self.edits:
            if edit is not self.spec_patch:
                edit.apply(store)
        return self.scheduler.on(store)

    def _effects_on_owner(self) -> Iterator[str]:
        if self._tolerated:
            yield why_not_tolerated(self.root, self._tolerated)
        if not self.spec_patch or not self._changes_template:
            return
        target, owner = self.root.target, self.root.pod.cls.owner
        if running := self._running(self.base):
            yield f"{target} restarts its {counted(running, 'running pod')}."
        if needs_recreating(self.base, self.spec_patch.target, self.spec_patch.in_place):
            yield f"{target} is deleted and made again, as this part of it cannot be changed."
        if owner and owner != target:
            yield f"{owner} made the pod. Make the change there too, or the next pod is stuck again."

    def _platform_warnings(self) -> Iterator[str]:
        """The scheduler does not know what an image is built for, so a pod that lands on another platform may crash."""
        nodes = self.scheduler.store.nodes
        for key, name in self.outcome.bound.items():
            old, pod = self.base.pods.get(key), self.scheduler.store.pods[key]
            ran_on = self.base.nodes.get(old.node or "") if old else None
            if ran_on is None and key != self.root.pod.key:
                continue
            for label, words in _PLATFORM.items():
                new = nodes[name].labels.get(label)
                was = ran_on.labels.get(label) if ran_on else _usual_platform(self.root, label)
                if new and was and new != was and not _requires(pod, label):
                    yield f"{key} lands on {name}, whose {words} is {new}, not {was}. Its images must suit that."

    def _effects_on_others(self) -> Iterator[str]:
        outcome = self.outcome
        version = self.root.store.version
        may_sleep = not version.wakes_avoided_pods and any(step.kind in ("affinity", "move") for step in self.steps)
        if may_sleep and self.root.any_of(_is_avoided).any():
            yield f"kube-scheduler {version} can take 5 minutes to retry a pod that another's anti-affinity kept out."
        for pod in self._evicted:
            if pod.key in outcome.bound:
                yield f"{pod.key} goes to {outcome.bound[pod.key]}."
            else:
                yield f"{pod.key} stays Pending."
        by_outcome: dict[str, list[str]] = {}
        for pod in self._preempted:
            unplaced = "left Pending" if pod.is_replaced else "lost for good"
            by_outcome.setdefault("placed again" if pod.key in outcome.bound else unplaced, []).append(pod.key)
        for description, keys in by_outcome.items():
            yield f"Preempted and {description}: {listed(keys)}."
        if self._displaced:
            yield f"It takes the room that {listed(self._displaced)} would get."
        if self.left:
            yield f"Still Pending: {counted(len(self.left), 'other pod')} of {self.root.target}."
        if others := [key for key in self.newly_bound if self.root.store.pods[key].workload != self.root.pod.workload]:
            yield f"It also places {listed(others)}."


def _usual_platform(root: Situation, label: str) -> str | None:
    """Return the label's value on a running sibling's node. Without one, assume Linux and no architecture."""
    nodes = (root.base.nodes.get(pod.node or "") for pod in root.siblings)
    return next((node.labels.get(label) for node in nodes if node), "linux" if label == _OS else None)


def _requires(pod: Pod, label: str) -> bool:
    rules = pod.spec.node_rules
    required = (rule for term in rules.required or () for rule in term.on_labels)
    return any(rule.key == label for rule in (*rules.selector.requirements, *required))


def _is_avoided(rejection: Rejection) -> bool:
    return rejection.failure is AVOIDED

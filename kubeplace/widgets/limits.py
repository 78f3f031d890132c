"""Forms for the quotas and the NodePool limits that keep the selected pod waiting."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from kubeplace.addons import kueue
from kubeplace.addons.karpenter import NODE_POOL, PoolCause
from kubeplace.addons.kueue import QueueManager, SetQuota
from kubeplace.core.admission import QUOTA, quotas_needed, unit_of
from kubeplace.core.cluster import Edit
from kubeplace.core.display import escape, html, tag
from kubeplace.core.model import NoteKind, Obj, in_bytes, parse, quantity, refuse_missing_unit, replaced
from kubeplace.errors import InputError
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes import SetHard, SetLimits
from kubeplace.widgets.canvas import Markup
from kubeplace.widgets.forms import Field, form_markup

LIMITS = "limits"  # the place of the forms' messages


class Limit(NamedTuple):
    owner: str  # such as ``NodePool default``
    name: str
    resource: str
    caption: str  # what it is now
    edit: Callable[[str], Edit]

    @property
    def action(self) -> str:
        return f"limit {self.owner} {self.name}"

    @property
    def waits_for_autoscaler(self) -> bool:
        """Whether a new amount shows its effect only once a node is launched."""
        return self.owner.startswith(NODE_POOL)

    def edit_to(self, text: str) -> Edit:
        if not text:
            raise InputError("Give an amount, such as 16 or 64Gi.")
        if parse(text) < 0:
            raise InputError(f"{text} is below 0.")
        if in_bytes(self.resource):
            refuse_missing_unit(text, parse(text))
        return self.edit(text)


class LimitForms(Markup):
    """Takes no room unless a limit is the cause. `submit` gets a limit and its new amount."""

    def __init__(self, submit: Callable[[Limit, str], bool]) -> None:
        super().__init__()
        self._submit = submit
        self._diagnosis: Diagnosis | None = None
        self._limits: dict[str, Limit] = {}
        self.add_class("kp-section").add_class("kp-limits")
        self.on_submit(self._submitted)

    def show(self, diagnosis: Diagnosis | None, message: str) -> None:
        if diagnosis is not self._diagnosis:
            self._limits = {limit.action: limit for limit in limits_on(diagnosis)} if diagnosis else {}
            self._diagnosis = diagnosis
        parts, owner = [], None
        for action, limit in self._limits.items():
            parts += [tag("h4", escape(limit.owner))] if limit.owner != owner else []
            parts += [tag("small", escape(limit.caption)), form_markup(action, "Set", [Field(f"new {limit.name}")])]
            owner = limit.owner
        # The message goes first, as in a narrow pane a form is often the last thing on the screen.
        self.markup = html.block(message, *parts) if parts or message else ""
        self.layout.display = None if self.markup else "none"

    def _submitted(self, action: str, values: dict[str, str]) -> bool:
        limit = self._limits.get(action)
        return limit is not None and self._submit(limit, values.get(f"new {limit.name}", "").strip())


def limits_on(diagnosis: Diagnosis) -> Iterator[Limit]:
    """A quota also counts for a running pod that Kueue is about to preempt."""
    kind = diagnosis.not_admitted.kind if diagnosis.not_admitted else None
    if kind is NoteKind.OVER_QUOTA:
        yield from _resource_quotas(diagnosis)
    elif kind is NoteKind.QUEUED and kueue.has_queues(diagnosis.store):
        yield from _nominal_quotas(diagnosis)
    elif diagnosis.subject.waiting and diagnosis.karpenter:
        for objection in diagnosis.karpenter.objections:
            if objection.cause is PoolCause.LIMIT:
                yield from _pool_limits(diagnosis.store.all(NODE_POOL)[objection.pool])


def _resource_quotas(diagnosis: Diagnosis) -> Iterator[Limit]:
    def edit(quota: Obj, name: str, text: str) -> Edit:
        return SetHard((replaced(quota, "spec", "hard", name, value=text),), ((name, text),))

    pod = diagnosis.pod
    for key, needed in quotas_needed(diagnosis.store, pod.cls.namespace, pod.workload).items():
        quota = diagnosis.store.all(QUOTA)[key]
        for name, amount in needed.items():
            caption = f"{name} is {quota['spec']['hard'][name]}. The workload needs {quantity(unit_of(name), amount)}."
            yield Limit(f"{QUOTA} {key}", name, unit_of(name), caption, partial(edit, quota, name))


def _nominal_quotas(diagnosis: Diagnosis) -> Iterator[Limit]:
    """The quotas that have too little left for the workload, on the flavors that it may get."""

    def edit(flavor: str, name: str, text: str) -> Edit:
        return SetQuota(queue.name, ((name, text),), flavor)

    submission = kueue.submission_of(diagnosis.store, diagnosis.pod)
    entry = QueueManager(diagnosis.store).entries.get(submission.key) if submission else None
    if entry is None or entry.obstacle:
        return
    request = entry.workload.request
    queue, asked = request.queue, Counter[tuple[str, str]]()
    for option in (option for choice in request.choices for option in choice.usable):
        asked.update(dict(option.amounts))
    for key, amount in asked.items():
        if key in queue.nominal and amount > queue.available(key):
            flavor, name = key
            nominal, used, more = (quantity(name, each) for each in (queue.nominal[key], queue.used[key], amount))
            caption = f"{name} on {flavor} is {nominal}, with {used} in use. The workload asks for {more}."
            yield Limit(f"ClusterQueue {queue.name}", f"{name} on {flavor}", name, caption, partial(edit, *key))


def _pool_limits(pool: Obj) -> Iterator[Limit]:
    def edit(name: str, text: str) -> Edit:
        return SetLimits((replaced(pool, "spec", "limits", name, value=text),))

    for name, amount in pool["spec"]["limits"].items():
        caption = f"Its {name} limit is {amount}."
        yield Limit(f"{NODE_POOL} {pool['metadata']['name']}", f"{name} limit", name, caption, partial(edit, name))

"""Fixes that loosen the pod's own rules: topology spread, pod affinity and host ports."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TypeVar

from kubeplace.core.model import PREFERRED, REQUIRED, HostPort, Obj, PodTerm, Selector, dig, listed, tags
from kubeplace.core.scheduler import Mask, Reason, namespaces_overlooked
from kubeplace.questions.fixes.edits import Change, setting
from kubeplace.questions.fixes.steps import Situation, Step, failing

T = TypeVar("T")
_SPREAD = "topologySpreadConstraints"
_MAX_SKEW_INCREASE = 64
_REFUSING = (Reason.NODE_AFFINITY, Reason.TAINT, Reason.CORDONED)


def loosen_spread(situation: Situation) -> Iterator[Step]:
    hard = {i: rule for i, rule in enumerate(situation.pod.spec.spread) if rule.hard}
    if not hard or not _blocked(situation, Reason.SPREAD).any():
        return

    def step(indices: list[int], field: str, value: object, words: str, harm: float, effect: str) -> Iterator[Step]:
        changes = [setting(_SPREAD, i, field, value=value) for i in indices]
        if value == "ScheduleAnyway":  # which Kubernetes refuses together with minDomains
            changes += [setting(_SPREAD, i, "minDomains", value=None) for i in indices]
        over = listed(dict.fromkeys(hard[i].topology for i in indices))
        return _if_it_helps(
            situation,
            Reason.SPREAD,
            Step("spread", f"{words} the spread over {over}", harm, tuple(changes), side_effects=(effect,)),
        )

    for i, rule in hard.items():
        if not rule.honors_taints:
            effect = "Nodes whose taints it does not tolerate no longer count as places to spread to."
            yield from step([i], "nodeTaintsPolicy", "Honor", "set nodeTaintsPolicy: Honor in", 1.5, effect)
        if not rule.honors_affinity:
            effect = "Nodes that it does not select no longer count as places to spread to."
            yield from step([i], "nodeAffinityPolicy", "Honor", "set nodeAffinityPolicy: Honor in", 1.5, effect)
        if rule.min_domains > 1:
            effect = f"The pods may then run in fewer than {rule.min_domains} domains."
            yield from step([i], "minDomains", None, "remove minDomains from", 2.5, effect)
        if skew := _smallest_skew(situation, i, rule.max_skew):
            effect = f"One domain may then hold {skew} more of the pods than another."
            yield from step([i], "maxSkew", skew, f"raise maxSkew to {skew} in", 3, effect)
    for indices in _each_and_all(list(hard)):
        effect = "Spreading becomes a preference, so all the pods may end up in one domain."
        words = "set whenUnsatisfiable: ScheduleAnyway in"
        yield from step(indices, "whenUnsatisfiable", "ScheduleAnyway", words, 3 + len(indices), effect)


def correct_namespace(situation: Situation) -> Iterator[Step]:
    """Point a required affinity at the namespace where the pods that it wants are running."""
    changes, words = list[Change](), []
    for i, written in enumerate(dig(situation.pod.spec.manifest, "affinity", "podAffinity", REQUIRED)):
        term = PodTerm.of(written, situation.pod.cls.namespace, attracts=True, weight=None)
        if others := namespaces_overlooked(situation.store, term):
            changes.append(setting("affinity", "podAffinity", REQUIRED, i, "namespaces", value=others))
            words.append(f"{term.selector} in the namespace {listed(others)}")
    if changes:
        effects = ("Check that those are the pods that it should be near.",)
        step = Step("namespace", f"look for {listed(words)}", 1.5, tuple(changes), side_effects=effects)
        yield from _if_it_helps(situation, Reason.POD_AFFINITY, step)


def loosen_affinity(situation: Situation) -> Iterator[Step]:
    required = [
        (kind, i, term)
        for kind in ("podAffinity", "podAntiAffinity")
        for i, term in enumerate(dig(situation.pod.spec.manifest, "affinity", kind, REQUIRED))
    ]
    for terms in _each_and_all(required):
        changes = tuple(partial(_made_preferred, kind=kind, index=i) for kind, i, _ in reversed(terms))
        sides = {"podAffinity": "near", "podAntiAffinity": "away from"}
        placement = listed(f"{sides[kind]} {Selector.of(term.get('labelSelector'))}" for kind, _, term in terms)
        effects = (f"It may then run where it is not {placement}.",)
        summary = f"prefer, not require, to be {placement}"
        step = Step("affinity", summary, 6.5 + len(terms), changes, side_effects=effects)
        # Its siblings carry the same terms and will lose them too, which a probe of the one pod does not see.
        is_shared = len(situation.siblings) > 1 and _blocked(situation, Reason.POD_AFFINITY).any()
        yield from [step] if is_shared else _if_it_helps(situation, Reason.POD_AFFINITY, step)


def change_port(situation: Situation) -> Iterator[Step]:
    if not (rows := situation.nearest(_blocked(situation, Reason.HOST_PORT), Reason.HOST_PORT)):
        return
    spec, changes, words = situation.pod.spec.manifest, list[Change](), []
    held = [port for pod in situation.store.pods_on(situation.table.nodes[rows[0]].name) for port in pod.spec.ports]
    used = {port.number for port in situation.pod.spec.ports}
    for i, container in enumerate(spec["containers"]):
        for j, port in enumerate(container.get("ports", ())):
            if port.get("hostPort") and any(map((own := HostPort.of(port)).clashes_with, held)):
                others = (own._replace(number=number % 65535 + 1) for number in count(own.number))
                free = next(
                    p.number for p in others if p.number not in used and not situation.store.keys(tags.using_port(p))
                )
                used.add(free)
                fields = ("hostPort", "containerPort") if spec.get("hostNetwork") else ("hostPort",)
                changes += [setting("containers", i, "ports", j, field, value=free) for field in fields]
                words.append(f"{free} in place of {own.number}")
    effects = ["Its clients must use the new port."]
    if spec.get("hostNetwork"):
        effects.append("It is on the host's network, so the program must listen there too. The port loses its name.")
    if changes:
        step = Step("port", f"use host port {listed(words)}", 8, tuple(changes), side_effects=tuple(effects))
        yield from _if_it_helps(situation, Reason.HOST_PORT, step)


def _each_and_all(items: list[T]) -> list[list[T]]:
    singly = [[item] for item in items]
    return [*singly, items] if len(items) > 1 else singly


def _blocked(situation: Situation, reason: Reason) -> Mask:
    return situation.usable & ~situation.lacks_device & situation.failing(reason) & ~situation.failing(*_REFUSING)


def _freed(situation: Situation, reason: Reason, *changes: Change) -> Mask:
    return _blocked(situation, reason) & ~failing(situation.probe(*changes), reason)


def _if_it_helps(situation: Situation, reason: Reason, step: Step) -> Iterator[Step]:
    if _blocked(situation, reason).any() and (helped_nodes := _freed(situation, reason, *step.changes)).any():
        yield replace(step, helped_nodes=helped_nodes)


def _smallest_skew(situation: Situation, index: int, current: int) -> int | None:
    """Return the smallest maxSkew that lets the pod onto the node with the fewest other obstacles."""
    skews = range(current + 1, current + _MAX_SKEW_INCREASE)

    def freed(skew: int) -> Mask:
        return _freed(situation, Reason.SPREAD, setting(_SPREAD, index, "maxSkew", value=skew))

    if not (rows := situation.nearest(widest := freed(skews[-1]), Reason.SPREAD)):
        return None
    others = situation.any_of(lambda rejection: rejection.failure.reason is not Reason.SPREAD)
    wanted = widest if others[rows[0]] else widest & ~others
    return skews[bisect_left(skews, True, key=lambda skew: bool((freed(skew) & wanted).any()))]


def _made_preferred(spec: Obj, kind: str, index: int) -> Obj:
    rules, without = dig(spec, "affinity", kind), setting("affinity", kind, REQUIRED, index, value=None)(spec)
    preferred = [*rules.get(PREFERRED, ()), {"weight": 100, "podAffinityTerm": rules[REQUIRED][index]}]
    return setting("affinity", kind, PREFERRED, value=preferred)(without)

"""Fixes for claims: correct a selector, tolerate a device's taint, or add an alternative."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from kubeplace.core.cluster import SetDeviceRequests, TolerateDevices, requests_in, source_of
from kubeplace.core.devices import (
    ClaimSpec,
    Device,
    Lack,
    Request,
    blocking_taints,
    claims_of,
    in_class,
    in_words,
    model_of,
    names_read,
    properties,
    selects,
    suitable,
    values_of,
    wish,
)
from kubeplace.core.model import DEVICE_CLASS, NO_EXECUTE, Obj, Ref, listed, parse, reference_to, replaced, tags
from kubeplace.core.scheduler import Reason
from kubeplace.errors import InputError
from kubeplace.questions.fixes.steps import Situation, Step, closest

_MAX_OFFERED, _MAX_NODES, _MAX_VALUES, _MAX_ALTERNATIVES = 2, 20, 12, 8
_LITERAL = re.compile(r"""(\[\s*|quantity\(\s*|semver\(\s*)?(['"])(.*?)\2""")


class _Written(NamedTuple):
    """A request of one of the pod's unallocated claims, and where it is written."""

    source: Obj
    position: int
    alternatives: tuple[Request, ...]

    @property
    def manifest(self) -> Obj:
        return requests_in(self.source)[self.position]

    def with_wish(self, number: int, field: str, value: object) -> Obj:
        """The request's manifest, with a field set in one of its alternatives."""
        if "exactly" in self.manifest:
            return replaced(self.manifest, "exactly", field, value=value)
        wishes = [
            each | {field: value} if i == number else each for i, each in enumerate(self.manifest["firstAvailable"])
        ]
        return self.manifest | {"firstAvailable": wishes}


def correct_request(situation: Situation) -> Iterator[Step]:
    """Correct the first request that names a missing class, raises an error, or suits no device."""
    refusal, plugin = situation.diagnosis.framework.refusal, situation.diagnosis.framework.devices
    if not (refusal and refusal.reason is Reason.DEVICE) and not situation.failing(Reason.DEVICE).any():
        return
    devices = plugin.devices_on(situation.table.everywhere(True)) if plugin else []
    for written in _requests(situation):
        is_in_vain = bool(plugin) and not any(suitable(each, devices) for each in written.alternatives)
        steps: list[Step] = []
        for number, request in enumerate(written.alternatives):
            if request.class_selectors is None:
                steps += _class_steps(situation, written, number)
            elif is_in_vain or (refusal and any(isinstance(selects(request, each), str) for each in devices)):
                steps += islice(_selector_steps(situation, written, number, in_class(request, devices)), _MAX_OFFERED)
        if steps:
            yield from steps
            return


def tolerate_device_taints(situation: Situation) -> Iterator[Step]:
    """Tolerate the fewest taints that leave enough devices on a node, free ones if possible."""
    if not (plugin := situation.diagnosis.framework.devices):
        return
    lacks, steps = situation.diagnosis.device_lacks, dict[str, Step]()
    for row in situation.nearest((lacks >= 0) & (lacks <= Lack.TAINTED), Reason.DEVICE)[:_MAX_NODES]:
        shortage = plugin.shortage_on(row)
        if not (taints := shortage.taints_to_tolerate()):
            continue
        sources = {
            reference_to(written.source): written.source
            for written in _requests(situation)
            if any(
                blocking_taints(each, d) for each in written.alternatives for d in suitable(each, shortage.node.devices)
            )
        }
        effects = [f"Find out first why devices have {listed(taints)}: they may be faulty."]
        effects += [f"{taint} no longer evicts it." for taint in taints if taint.effect == NO_EXECUTE]
        effects += [effect for source in sources.values() for effect in _effects(situation, source)]
        edits = tuple(TolerateDevices(_target(source), tuple(map(str, taints))) for source in sources.values())
        summary = f"tolerate the device taint {listed(taints)}"
        if edits:
            steps[summary] = Step("device taint", summary, 4 + len(taints), before=edits, side_effects=tuple(effects))
    yield from islice(steps.values(), _MAX_OFFERED)


def add_alternative(situation: Situation) -> Iterator[Step]:
    """Let a request fall back on another model of its class, of which some node has enough free."""
    plugin, lacks = situation.diagnosis.framework.devices, situation.diagnosis.device_lacks
    if not plugin or "DRAPrioritizedList" not in situation.store.version.gates:
        return
    among = (lacks >= 0) & (lacks < Lack.NONE_OF_CLASS) & situation.usable & ~situation.diagnosis.unwanted
    requests, steps = _requests(situation), dict[str, Step]()
    for shortage in islice((each for each, rows in plugin.shortages() if among[rows].any()), 5 * _MAX_NODES):
        unmet = [request for _, request in shortage.unmet]
        for written in (each for each in requests if each.alternatives in unmet):
            last = written.alternatives[-1]
            if last.is_admin or not last.selectors or len(written.alternatives) == _MAX_ALTERNATIVES:
                continue
            for selector in dict.fromkeys(filter(None, map(_model_selector, in_class(last, shortage.node.devices)))):
                other = last._replace(selectors=(selector,))
                is_typo = wish(other).lower() == wish(last).lower()  # which is better corrected
                if not is_typo and shortage.could_meet(other):
                    step = _alternative_step(situation, written, other)
                    steps[step.summary] = step
    yield from islice(steps.values(), _MAX_OFFERED + 1)


def _requests(situation: Situation) -> list[_Written]:
    store, pod = situation.store, situation.pod
    claims = (claim for claim in claims_of(store, pod) if claim.allocation is None)
    return [
        _Written(source, position, alternatives)
        for source in filter(None, (source_of(store, pod, claim) for claim in claims))
        for position, alternatives in enumerate(
            ClaimSpec.of(store, {"devices": {"requests": requests_in(source)}}).requests
        )
    ]


def _class_steps(situation: Situation, written: _Written, number: int) -> Iterator[Step]:
    old = written.alternatives[number].device_class
    if new := closest(old, situation.store.all(DEVICE_CLASS), 0.8):
        request, effect = written.with_wish(number, "deviceClassName", new), f"Check that {new} is what it needs."
        yield _step(
            situation, "device request", f"ask for the class {new} in place of {old}", 2, written, request, effect
        )


def _selector_steps(situation: Situation, written: _Written, number: int, devices: list[Device]) -> Iterator[Step]:
    """Try small changes to each selector, and keep those that select some device and raise no error."""
    request, found = written.alternatives[number], []
    for i, old in enumerate(request.selectors):
        for new in dict.fromkeys(_rewrites(old, devices)):
            other = request._replace(selectors=(*request.selectors[:i], new, *request.selectors[i + 1 :]))
            verdicts = {selects(other, device) for device in devices}
            if True in verdicts and verdicts <= {True, False}:
                found.append((old, new, other))
    for old, new, other in found:
        selectors = [{"cel": {"expression": each}} for each in other.selectors]
        is_same = in_words(old) == in_words(new)
        summary = f"select {new if is_same else in_words(new)} in place of {old if is_same else in_words(old)}"
        is_typo = new.lower() == old.lower() or new.startswith("has(") or is_same
        effect = "Check that it can run on the devices that this selects."
        request_manifest = written.with_wish(number, "selectors", selectors)
        yield _step(situation, "device request", summary, 2 if is_typo else 3.5, written, request_manifest, effect)


def _rewrites(expression: str, devices: Sequence[Device]) -> Iterator[str]:
    """The expression with one name or literal changed to one that the devices have, the most likely first."""
    names, known = names_read(expression), {name for device in devices for name in properties(device)}
    for name in names:
        if name not in known and (near := closest(name, sorted(known))):
            yield re.sub(rf"\b{name}\b", near, expression)
    for part in re.finditer(r"(?<=device\.)(attributes|capacity)", expression):
        other = "capacity" if part[0] == "attributes" else "attributes"
        yield expression[: part.start()] + other + expression[part.end() :]
    values = [value for name in names for value in values_of(name, devices)]
    for literal in _LITERAL.finditer(expression):
        before, after, old = expression[: literal.start(2)], expression[literal.end() :], literal[3]
        if literal[1] and before.rstrip("[ ").endswith(("attributes", "capacity")):
            others = [repr(driver) for driver in sorted({device.id[0] for device in devices})]
        elif literal[1] and not literal[1].startswith("["):
            others = [repr(value) for value in _nearest_amounts(old, values)]
        else:
            others = sorted(values, key=lambda value: -_likeness(old, value))
            if before.rstrip().endswith("contains("):  # one word of a name is enough
                words = (repr(w) for value in others for w in re.findall(r"\w+", value) if _likeness(old, w) >= 0.5)
                others = sorted(dict.fromkeys(words), key=lambda word: -_likeness(old, word)) or others
        yield from (before + other + after for other in others[:_MAX_VALUES])
    if paths := re.findall(r"device\.(?:attributes|capacity)\[[^\]]*\]\.\w+", expression):
        yield " && ".join([*(f"has({path})" for path in dict.fromkeys(paths)), f"({expression})"])


def _nearest_amounts(old: str, values: list[str]) -> list[str]:
    """The quantities and versions among the values, those nearest to `old` first."""
    gaps = {}
    for value in (value for value in values if value[0].isdigit()):
        gaps[value] = 2 - _likeness(old, value)
        with suppress(InputError):
            gaps[value] = float(abs(parse(value) - parse(old)) / (parse(value) + parse(old) or 1))
    return sorted(gaps, key=gaps.__getitem__)


def _likeness(old: str, value: str) -> float:
    return SequenceMatcher(None, old.lower(), value.strip("'").lower()).ratio()


def _model_selector(device: Device) -> str | None:
    name, model = model_of(device)
    return f"device.attributes[{device.id[0]!r}].?{name}.orValue('') == {model!r}" if name else None


def _alternative_step(situation: Situation, written: _Written, other: Request) -> Step:
    exact = {field: value for field, value in written.manifest.get("exactly", {}).items() if field != "adminAccess"}
    wishes = written.manifest.get("firstAvailable") or [{"name": "preferred", **exact}]
    names = ("fallback", *(f"fallback-{i}" for i in range(2, _MAX_ALTERNATIVES + 1)))
    name = next(name for name in names if all(each["name"] != name for each in wishes))
    added = wishes[-1] | {"name": name, "selectors": [{"cel": {"expression": other.selectors[0]}}]}
    request = {"name": written.manifest["name"], "firstAvailable": [*wishes, added]}
    summary = f"let request {request['name']} fall back on {wish(other)}"
    effect = "Check that it can run on those. On each node, its first choice is still tried first."
    return _step(situation, "alternative", summary, 4, written, request, effect)


def _step(situation: Situation, kind: str, summary: str, harm: float, written: _Written, new: Obj, effect: str) -> Step:
    requests = tuple(new if i == written.position else each for i, each in enumerate(requests_in(written.source)))
    edit = SetDeviceRequests(_target(written.source), requests)
    return Step(kind, summary, harm, before=(edit,), side_effects=(effect, *_effects(situation, written.source)))


def _target(source: Obj) -> str:
    kind, key = Ref.of(reference_to(source))
    return f"{kind.lower()}/{key}"


def _effects(situation: Situation, source: Obj) -> Iterator[str]:
    yield f"{reference_to(source)} is deleted and made again, as its spec cannot be changed."
    field, pod = f"resourceClaim{source['kind'].removeprefix('ResourceClaim')}Name", situation.pod
    users = (
        other.workload
        for other in situation.store.tagged(tags.WITH_DEVICE_CLAIMS)
        if other.cls.namespace == pod.cls.namespace and other.workload != pod.workload
        if any(entry.get(field) == source["metadata"]["name"] for entry in other.spec.manifest["resourceClaims"])
    )
    if others := list(dict.fromkeys(users)):
        yield f"It is also used by {listed(others)}, whose new pods get the change too."

"""The explorer's forms as data: their fields, their HTML, and the edit that submitting one makes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from kubeplace.core.cluster import (
    Cordon,
    Edit,
    Nodes,
    Resize,
    Scale,
    SetLabels,
    SetNodeSelector,
    SetRequests,
    SetTaints,
    TaintDevices,
    Tolerate,
    target_of,
    written_spec,
)
from kubeplace.core.devices import inventory_of
from kubeplace.core.display import escape, tag
from kubeplace.core.model import CPU, EFFECTS, MEMORY, NO_EXECUTE, RESOURCE_SLICE, Obj, Ref, counted, dig, quantities
from kubeplace.errors import InputError
from kubeplace.questions.graph import Scene
from kubeplace.widgets.switches import node_target


class Field(NamedTuple):
    name: str  # also its placeholder
    options: tuple[str, ...] | None = None  # those of a drop-down
    narrow: bool = False


class FormEdit(NamedTuple):
    edit: Edit
    remark: str = ""  # to show beside the form
    warning: str = ""


class Form(NamedTuple):
    verb: str
    fields: tuple[Field, ...]
    submit: Callable[..., FormEdit]  # takes the text of each field
    caption: str = ""

    def markup(self, action: str) -> str:
        caption = tag("small", escape(self.caption)) if self.caption else ""
        return caption + form_markup(action, self.verb, self.fields)


def form_markup(action: str, verb: str, fields: Iterable[Field]) -> str:
    return tag("form", *map(_control, fields), tag("button", escape(verb), name="submit"), data_form=action)


class Forms:
    """The forms for a scene's selected pod and its nodes in focus, keyed by action name."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._nodes_in_focus = [scene.diagnoser.table.nodes[row] for row in scene.scope.rows.tolist()]
        pools = tuple(sorted({node.pool for node in self._nodes_in_focus if node.pool}))
        labels = (Field("label=value or label-"),)
        self.of_nodes = {
            "taint": Form("Add", (Field("new taint"), Field("effect", tuple(EFFECTS))), self._taint),
            "label": Form("Label", labels, lambda text: FormEdit(SetLabels(self._nodes, _words(text), True))),
            "cordon": Form("Cordon", (), lambda: FormEdit(Cordon(self._nodes))),
            "uncordon": Form("Uncordon", (), lambda: FormEdit(Cordon(self._nodes, cordoned=False))),
            "resize": Form("Resize", (Field("pool", pools), Field("nodes", narrow=True)), self._resize),
        }
        if scene.store.all(RESOURCE_SLICE):
            fields = (
                Field("new device taint"),
                Field("device", narrow=True),
                Field("effect", ("NoSchedule", NO_EXECUTE)),
            )
            caption = "Name a device, or leave that empty for all of them"
            self.of_nodes["taint-devices"] = Form("Taint", fields, self._taint_devices, caption)
        self.of_pod = {
            "tolerate": Form("Add", (Field("new toleration"), Field("seconds", narrow=True)), self._tolerate),
            "request": self._request_form(),
            "select": Form("Select", labels, self._select, f"nodeSelector: {self._selector or 'none'}"),
            "scale": Form("Scale", (Field("replicas"),), lambda count: FormEdit(Scale(self.target, _count(count)))),
        }

    def submitted(self, action: str, values: dict[str, str]) -> FormEdit:
        form = (self.of_nodes | self.of_pod)[action]
        return form.submit(*(values.get(field.name, "").strip() for field in form.fields))

    @property
    def target(self) -> str:
        """The target of an edit: the pod's workload, as a change to one of its pods would not last."""
        scene = self._scene
        if not (target := target_of(scene.store, scene.pod) if scene.pod else scene.empty_workload):
            raise InputError("Select a pod first.")
        kind, name = Ref.of(target)
        return f"{kind.lower()}/{name}"

    @property
    def _nodes(self) -> Nodes:
        if not self._nodes_in_focus:
            raise InputError("This cluster has no nodes.")
        return node_target(self._scene.store, self._nodes_in_focus)

    @property
    def _selector(self) -> str:
        pod = self._scene.pod
        return ", ".join(map(str, pod.spec.node_rules.selector.requirements)) if pod else ""

    @property
    def _containers(self) -> dict[str, Obj]:
        """The containers that can be edited, which excludes any that a webhook adds to a workload's pods."""
        if (pod := self._scene.pod) is None:
            return {}
        spec = written_spec(self._scene.store, pod)
        return {each.get("name", ""): each for part in ("containers", "initContainers") for each in dig(spec, part)}

    def _taint(self, text: str, effect: str) -> FormEdit:
        return FormEdit(SetTaints(self._nodes, _taints(text, effect), overwrite=True))

    def _taint_devices(self, text: str, name: str, effect: str) -> FormEdit:
        inventory = inventory_of(self._scene.store)
        nodes = [n for n in self._nodes_in_focus if any(name in ("", d.id[2]) for d in inventory.on(n).devices)]
        if not nodes:
            raise InputError(f"None of these nodes has {f'a device called {name}' if name else 'any devices'}.")
        targets = [f"{node.name}:{name}" if name else node.name for node in nodes]
        return FormEdit(TaintDevices(targets[0] if len(targets) == 1 else targets, _taints(text, effect)))

    def _resize(self, pool: str, size: str) -> FormEdit:
        if not pool:
            raise InputError("None of these nodes has a pool label.")
        return FormEdit(Resize(pool, _count(size)))

    def _tolerate(self, text: str, seconds: str) -> FormEdit:
        return FormEdit(Tolerate(self.target, _words(text), _count(seconds) if seconds else None))

    def _select(self, text: str) -> FormEdit:
        return FormEdit(SetNodeSelector(self.target, _words(text)))

    def _request_form(self) -> Form:
        containers = self._containers
        choice = (Field("container", tuple(containers)),) if len(containers) > 1 else ()
        caption = "; ".join(f"container {name} requests {_requests(each)}" for name, each in containers.items())
        fields = (*choice, Field("cpu", narrow=True), Field("memory", narrow=True), Field("gpu", narrow=True))
        return Form("Request", fields, self._request, caption[:1].upper() + caption[1:])

    def _request(self, *values: str) -> FormEdit:
        *chosen, cpu, memory, gpu = values
        container = chosen[0] if chosen and chosen[0] else None
        requests = {name: text for name, text in {CPU: cpu, MEMORY: memory, "gpu": gpu}.items() if text}
        name = container or next(iter(self._containers), None)
        asked = ", ".join(f"{resource} {text}" for resource, text in requests.items())
        remark = f"{f'Container {name}' if name else 'The first container'} now requests {asked}."
        warning = " ".join(filter(None, [_too_little_memory(memory), self._too_much_cpu(cpu)]))
        return FormEdit(SetRequests(self.target, tuple(requests.items()), container), remark, warning)

    def _too_much_cpu(self, text: str) -> str:
        cores = int(text) if text.isdecimal() and len(text) < 9 else 0
        if cores >= 50 and cores * 1000 > self._scene.diagnoser.table.largest(CPU):
            return f"{text} is {text} whole cores. Did you mean {text}m?"
        return ""


def _too_little_memory(text: str) -> str:
    """Warn of a likely typo: a memory quantity with no unit is bytes, and ``m`` is thousandths of a byte."""
    number = text.removesuffix("m")
    if not number[-1:].isdecimal() or not 0 < quantities.parse(text) < 2**20:
        return ""
    meant = f"{number}Gi" if number == text and quantities.parse(text) < 128 else f"{number}Mi"
    return f"{text} is {counted(quantities.amount(MEMORY, text), 'byte')} of memory. Did you mean {meant}?"


def _requests(container: Obj) -> str:
    asked = {**dig(container, "resources", "limits"), **dig(container, "resources", "requests")}
    return ", ".join(f"{name} {value}" for name, value in asked.items()) or "nothing"


def _control(field: Field) -> str:
    if field.options is not None:
        options = (tag("option", escape(option)) for option in field.options)
        return tag("select", *options, name=field.name, aria_label=field.name, title=field.name)
    style = "kp-narrow" if field.narrow else None
    markup = tag("input", name=field.name, placeholder=field.name, aria_label=field.name, autocomplete="off", cls=style)
    return markup.removesuffix("</input>")


def _taints(text: str, effect: str) -> tuple[str, ...]:
    return tuple(word if ":" in word or word.endswith("-") else f"{word}:{effect}" for word in _words(text))


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise InputError(f"{text!r} is not a whole number." if text else "Give a whole number.")
    return int(text)

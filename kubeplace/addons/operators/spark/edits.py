"""Turn a change of a Spark pod's spec into a change of the SparkApplication's own fields."""

import math

from kubeplace.addons.operators.spark.role import DRIVER, EXECUTOR, MEBIBYTE, OVERRIDES, Role
from kubeplace.core.model import CPU, MEMORY, Obj, amount, dig, is_gpu, replaced, with_value
from kubeplace.errors import InputError

_MIN_HEAP = 450  # MiB; with less, Spark stops as soon as it starts


def with_pod_spec(application: Obj, name: str, new: Obj) -> Obj:
    """The application's spec, changed so that the role's pods get the spec `new`."""
    old = Role(application, name).pod_spec()
    for field in dict.fromkeys([*old, *new]):
        if old.get(field) != new.get(field):
            application = _with_field(Role(application, name), field, old.get(field), new.get(field))
    return application


def _with_field(role: Role, field: str, old: object, new: object) -> Obj:
    if field == "nodeSelector":
        return _with_node_selector(role, new if isinstance(new, dict) else {})
    if field in ("containers", "initContainers", "tolerations", "volumes"):
        entries = new if isinstance(new, list) else []
        if field == "containers":
            return _with_containers(role, entries)
        return _with_volumes(role, entries) if field == "volumes" else _with_entries(role, field, field, entries)
    if field in OVERRIDES:
        application = role.application
        if new is None and field in role.template_spec:
            application = _in_template(role, field, None)
        return replaced(application, role.name, field, value=new)
    return _in_template(role, field, new)


def _in_template(role: Role, field: str, value: object) -> Obj:
    spec = role.template_spec or {"containers": [{"name": role.container_name}]}
    return replaced(role.application, role.name, "template", "spec", value=replaced(spec, field, value=value))


def _with_entries(role: Role, template_field: str, role_field: str, entries: list[Obj]) -> Obj:
    """Write back a list field. Entries that came from the template stay there; the rest go in the role's own list."""
    before = role.template_spec.get(template_field, [])
    names = {entry["name"] for entry in before if "name" in entry}
    in_template = [entry for entry in entries if entry in before or entry.get("name") in names]
    application = role.application
    if in_template != before:
        application = _in_template(role, template_field, in_template or None)
    rest = [entry for entry in entries if entry not in in_template]
    return replaced(application, role.name, role_field, value=rest or None)


def _with_containers(role: Role, containers: list[Obj]) -> Obj:
    own, *others = containers
    role = Role(_with_spark_container(role, own), role.name)
    written = role.template_spec.get("containers", [])
    if written:
        others.insert(role.spark_container_index, written[role.spark_container_index])
    return _with_entries(role, "containers", "sidecars", others)


def _with_spark_container(role: Role, new: Obj) -> Obj:
    old = role.pod_spec()["containers"][0]
    for side in ("requests", "limits"):
        before, after = dig(old, "resources", side), dig(new, "resources", side)
        for resource in dict.fromkeys([*before, *after]):
            if before.get(resource) != after.get(resource):
                role = Role(_with_amount(role, side, resource, after.get(resource)), role.name)
    if old.get("ports") != new.get("ports"):
        return _in_spark_container(role, ("ports",), new.get("ports"))
    return role.application


def _with_amount(role: Role, side: str, resource: str, text: str | None) -> Obj:
    application = role.application
    if resource == CPU:
        return replaced(application, role.name, "coreRequest" if side == "requests" else "coreLimit", value=text)
    if resource == MEMORY:
        mebibytes = math.ceil(amount(MEMORY, text or "0") / MEBIBYTE)
        if side == "requests":
            return _with_memory(role, mebibytes)
        follows_request = "memoryLimit" not in role.fields or text is None
        return replaced(application, role.name, "memoryLimit", value=None if follows_request else _size(mebibytes))
    in_template = resource in dig(_template_container(role), "resources", side)
    if not is_gpu(resource) or in_template:
        return _in_spark_container(role, ("resources", side, resource), text)
    if side == "requests":
        return application  # a device's request is its limit
    if (key := f"spark.{role.name}.resource.gpu.amount") in role.conf:
        application = replaced(application, "sparkConf", key, value=text or "0")
        if "gpu" not in role.fields:
            return application
    gpu = {"name": resource, "quantity": amount(resource, text)} if text else None
    return replaced(application, role.name, "gpu", value=gpu)


def _with_memory(role: Role, mebibytes: int) -> Obj:
    """Set the largest heap that fits in `mebibytes` with its overhead. Any rounding remainder goes to the overhead."""
    room = mebibytes - sum(part.mebibytes for part in role.extras)
    low, high = 0, room
    while low < high:
        heap = (low + high + 1) // 2
        low, high = (heap, high) if heap + role.overhead(heap).mebibytes <= room else (low, heap - 1)
    if low < _MIN_HEAP:
        problem = f"{mebibytes}Mi leaves the {role.name} less than the {_MIN_HEAP}m of heap that Spark needs."
        raise InputError(problem, field=MEMORY)
    application = replaced(role.application, role.name, "memory", value=_size(low))
    if low + role.overhead(low).mebibytes < room:
        application = replaced(application, role.name, "memoryOverhead", value=_size(room - low))
    return application


def _size(mebibytes: int) -> str:
    return f"{mebibytes}m" if mebibytes % 1024 else f"{mebibytes // 1024}g"


def _template_container(role: Role) -> Obj:
    containers: list[Obj] = role.template_spec.get("containers", [])
    return containers[role.spark_container_index] if containers else {"name": role.container_name}


def _in_spark_container(role: Role, path: tuple[str, ...], value: object) -> Obj:
    containers = role.template_spec.get("containers") or [_template_container(role)]
    return _in_template(role, "containers", with_value(containers, (role.spark_container_index, *path), value))


def _with_node_selector(role: Role, new: dict[str, str]) -> Obj:
    old = role.node_selector
    if "nodeSelector" in role.application or old.keys() - new.keys() - role.fields.get("nodeSelector", {}).keys():
        role = Role(_with_selectors_in_roles(role.application), role.name)
    own = {key: value for key, value in new.items() if key in dig(role.fields, "nodeSelector") or old.get(key) != value}
    return replaced(role.application, role.name, "nodeSelector", value=own or None)


def _with_selectors_in_roles(application: Obj) -> Obj:
    """Move each role's whole node selector to its own field, so it can be changed alone. The pods stay the same."""
    for role in [Role(application, name) for name in (DRIVER, EXECUTOR)]:
        application = replaced(application, role.name, "nodeSelector", value=role.node_selector or None)
        if "nodeSelector" in role.template_spec:
            application = replaced(application, role.name, "template", "spec", "nodeSelector", value=None)
    for key in [key for key in application.get("sparkConf", ()) if ".node.selector." in key]:
        application = replaced(application, "sparkConf", key, value=None)
    return replaced(application, "nodeSelector", value=None)


def _with_volumes(role: Role, volumes: list[Obj]) -> Obj:
    """Write each changed volume back to where it was defined."""
    application, before = role.application, role.pod_spec()["volumes"]
    changed = [volume for volume in volumes if volume not in before]
    for volume in changed:
        name = volume["name"]
        key = f"spark.kubernetes.{role.name}.volumes.persistentVolumeClaim.{name}.options.claimName"
        if key in role.conf:
            application = replaced(application, "sparkConf", key, value=volume["persistentVolumeClaim"]["claimName"])
        for path in (("volumes",), (role.name, "template", "spec", "volumes")):
            for i, written in enumerate(dig(application, *path)):
                if written.get("name") == name:
                    application = with_value(application, (*path, i), volume)
    return application

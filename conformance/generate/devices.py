"""DeviceClasses, the ResourceSlices of GPU nodes, and the claims that pods make on them."""

from conformance.generate.dice import Dice, manifest
from kubeplace.core.model.objects import Obj

DRIVER, NIC = "gpu.nvidia.com", "nic.example.com"
ATTRIBUTES, MEMORY = f"device.attributes['{DRIVER}']", f"device.capacity['{DRIVER}'].memory"
MODELS = {"H100": ("80Gi", "9.0.0"), "A100": ("40Gi", "8.0.0"), "L4": ("24Gi", "8.9.0")}
_ROOT = "resource.kubernetes.io/pcieRoot"
_SELECTORS = [
    f"{ATTRIBUTES}.productName == 'A100'",
    f"{ATTRIBUTES}.productName in ['H100', 'L4']",
    f"{ATTRIBUTES}.index % 2 == 0",
    f"{ATTRIBUTES}.?nvlink.orValue(false)",
    f"{ATTRIBUTES}.capability.isGreaterThan(semver('8.0.0'))",
    f"{MEMORY}.compareTo(quantity('40Gi')) >= 0",
]
_TEMPLATES = 12


def device_class(driver: str) -> Obj:
    return manifest("DeviceClass", driver, spec=_selecting(f"device.driver == '{driver}'"))


def gpu_slice(node: str, model: str, gpus: int) -> Obj:
    memory, capability = MODELS[model]
    common: Obj = {"productName": {"string": model}, "capability": {"version": capability}}
    common |= {} if model == "L4" else {"nvlink": {"bool": True}}
    own = (
        {"index": {"int": i}, "uuid": {"string": f"{node}-{i}"}, _ROOT: {"string": f"{i // 2}"}} for i in range(gpus)
    )
    return _slice(
        node, DRIVER, [{"attributes": common | each, "capacity": {"memory": {"value": memory}}} for each in own]
    )


def template(name: str, *requests: Obj, **more: object) -> Obj:
    return manifest("ResourceClaimTemplate", name, spec={"spec": {"devices": {"requests": list(requests), **more}}})


def wish(count: int, *expressions: str, driver: str = DRIVER) -> Obj:
    return {"deviceClassName": driver, "count": count} | _selecting(*expressions)


def objects(dice: Dice) -> list[Obj]:
    found = [device_class(DRIVER), device_class(NIC)]
    for node in dice.nodes:
        if dice.chance(0.85):
            found.append(gpu_slice(node, dice.choice(list(MODELS)), dice.choice([2, 4, 8])))
        if dice.chance(0.5):
            roots = dice.some(["0", "1", "3"])
            found.append(_slice(node, NIC, [{"attributes": {_ROOT: {"string": root}}} for root in roots]))
    found += [_template(dice, f"wish-{i}") for i in range(_TEMPLATES)]
    return [*found, manifest("ResourceClaim", "shared", spec=_template(dice, "shared")["spec"]["spec"])]


def claims(dice: Dice) -> list[Obj]:
    """The `resourceClaims` of a new pod."""
    own = [{"name": name, "resourceClaimTemplateName": f"wish-{dice.randrange(_TEMPLATES)}"} for name in "ab"]
    return dice.choices([own[:1], own, [{"name": "a", "resourceClaimName": "shared"}], []], [12, 2, 2, 1])[0]


def _template(dice: Dice, name: str) -> Obj:
    def any_gpus() -> Obj:
        return wish(dice.choice([1, 1, 2, 3]), *(dice.some(_SELECTORS) if dice.chance(0.7) else ()))

    gpu = {"name": "gpu", "exactly": any_gpus()}
    every = {"deviceClassName": DRIVER, "allocationMode": "All"} | _selecting(dice.choice(_SELECTORS))
    nic = {"name": "nic", "exactly": wish(1, driver=NIC)}
    shapes = [
        template(name, gpu),
        template(name, gpu, {"name": "more", "exactly": any_gpus()}),
        template(name, {"name": "gpu", "firstAvailable": [{"name": each} | any_gpus() for each in "xyz"]}),
        template(name, {"name": "gpu", "exactly": every}),
        template(name, gpu, nic, constraints=[{"matchAttribute": _ROOT}]),
        template(name, {"name": "gpu", "exactly": wish(1, f"{ATTRIBUTES}.nvlink")}),  # an error on a free L4
    ]
    return dice.choices(shapes, [8, 3, 4, 2, 3, 1])[0]


def _slice(node: str, driver: str, devices: list[Obj]) -> Obj:
    named = [{"name": f"{driver[:3]}-{i}"} | device for i, device in enumerate(devices)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": named}
    return manifest("ResourceSlice", f"{node}-{driver}", spec=spec)


def _selecting(*expressions: str) -> Obj:
    return {"selectors": [{"cel": {"expression": each}} for each in expressions]} if expressions else {}

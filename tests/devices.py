"""Short ways to write devices, their classes and the claims on them."""

from builders import node
from snapshots import manifest

API, DRIVER = "resource.k8s.io/v1", "gpu.nvidia.com"
TAINTS, EXTENDED = {"DRADeviceTaints": True, "DRADeviceTaintRules": True}, {"DRAExtendedResource": True}


def device_class(name=DRIVER, driver=DRIVER, **spec):
    return manifest("DeviceClass", name, API, spec={"selectors": selectors(f"device.driver == '{driver}'"), **spec})


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def is_model(model):
    return f"device.attributes['{DRIVER}'].model == '{model}'"


def device(name, model="a100", memory="40Gi", **fields):
    described = {"attributes": {"model": {"string": model}}, "capacity": {"memory": {"value": memory}}}
    return {"name": name, **described, **fields}


def resource_slice(node_name, devices=2, driver=DRIVER, pool=None, spec=None, **each):
    """`devices` is a list, or a number of devices with the fields in `each`. With no node, all nodes reach them."""
    listed = [device(f"gpu-{i}", **each) for i in range(devices)] if isinstance(devices, int) else devices
    pool, reach = pool or node_name, {"nodeName": node_name} if node_name else {"allNodes": True}
    body = {"driver": driver, "pool": {"name": pool, "generation": 1, "resourceSliceCount": 1}, "devices": listed}
    return manifest("ResourceSlice", f"{pool}-{driver}", API, spec=body | reach | (spec or {}))


def gpu_node(name, devices=2, model="a100", **fields):
    """A node and its slice."""
    return [node(name, **fields), resource_slice(name, devices, model=model)]


def wish(count=1, model=None, device_class=DRIVER, **fields):
    """An exact request, or with a `name` an alternative. `count` may be "All"."""
    number = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {
        "deviceClassName": device_class,
        **number,
        **({"selectors": selectors(is_model(model))} if model else {}),
    } | fields


def claim_spec(count=1, first_available=None, **fields):
    request = {"firstAvailable": first_available} if first_available else {"exactly": wish(count, **fields)}
    return {"devices": {"requests": [{"name": "gpu", **request}]}}


def claim_template(name="gpu", count=1, namespace="default", **fields):
    return manifest("ResourceClaimTemplate", name, API, namespace, spec={"spec": claim_spec(count, **fields)})


def resource_claim(name="shared", count=1, namespace="default", **fields):
    return manifest("ResourceClaim", name, API, namespace, spec=claim_spec(count, **fields))


def taint_rule(name="broken", effect="NoExecute", **selector):
    spec = {"taint": {"key": name, "effect": effect}, "deviceSelector": selector}
    return manifest("DeviceTaintRule", name, "resource.k8s.io/v1alpha3", spec=spec)


def claiming(obj, template="gpu", claim=None):
    """Give a pod or a workload a claim from a template, or else one by name, which its first container uses."""
    spec = obj["spec"].get("template", obj)["spec"]
    source = {"resourceClaimName": claim} if claim else {"resourceClaimTemplateName": template}
    spec.setdefault("resourceClaims", []).append({"name": claim or template, **source})
    spec["containers"][0].setdefault("resources", {}).setdefault("claims", []).append({"name": claim or template})
    return obj


def held(cluster):
    """The devices of each allocated claim, as ``pool/device``."""
    claims = (obj for obj in cluster.manifests() if obj["kind"] == "ResourceClaim")
    return {
        claim["metadata"]["name"]: [f"{each['pool']}/{each['device']}" for each in allocation["devices"]["results"]]
        for claim in claims
        if (allocation := claim.get("status", {}).get("allocation"))
    }

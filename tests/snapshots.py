"""Short ways to write what a real cluster holds: objects with a uid, namespaces, webhooks and policies."""

from builders import placed, pod_spec

ADMISSION = "admissionregistration.k8s.io/v1"


def manifest(kind, name, version="v1", namespace=None, labels=None, **body):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {}) | ({"labels": labels} if labels else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def stored(obj, **metadata):
    """With a uid, as from a cluster."""
    return obj | {"metadata": obj["metadata"] | {"uid": f"uid-{obj['metadata']['name']}", **metadata}}


def snapshot(*objects):
    """The objects and their pods once they are placed, as the API server would list them."""
    listed = [stored(obj) for obj in placed(*objects).manifests()]
    for obj in listed:
        obj["metadata"].setdefault("annotations", {}).pop("kubeplace.dev/saved", None)
    return listed


def namespace(name, **labels):
    return manifest("Namespace", name, labels=labels)


def quota(namespace="default", **hard):
    return manifest("ResourceQuota", "cap", namespace=namespace, spec={"hard": hard})


def rule(resource="pods", group=""):
    return {"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": [resource]}


def webhook(kind, name, resource="pods", group="", **fields):
    """`kind` is Mutating or Validating."""
    entry = {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "hook", "namespace": "hooks"}},
        "rules": [rule(resource, group)],
    }
    return manifest(f"{kind}WebhookConfiguration", name, ADMISSION, webhooks=[entry | fields])


def injector():
    return webhook("Mutating", "sidecar.mesh.test", namespaceSelector={"matchLabels": {"mesh": "on"}})


def policy(expression, resource="deployments", group="apps", actions=("Deny",)):
    spec = {
        "matchConstraints": {"resourceRules": [rule(resource, group)]},
        "validations": [{"expression": expression, "message": "against the house rules"}],
    }
    binding = {"policyName": "house", "validationActions": list(actions)}
    return [
        manifest("ValidatingAdmissionPolicy", "house", ADMISSION, spec=spec),
        manifest("ValidatingAdmissionPolicyBinding", "house", ADMISSION, spec=binding),
    ]


def sidecar(cpu):
    return pod_spec(cpu=cpu)["containers"][0] | {"name": "proxy", "image": "proxy:1"}


def pods_in(objects, prefix=""):
    return [obj for obj in objects if obj["kind"] == "Pod" and obj["metadata"]["name"].startswith(prefix)]


def with_sidecars(objects, cpu, prefix=""):
    for obj in pods_in(objects, prefix):
        obj["spec"]["containers"] = [*obj["spec"]["containers"], sidecar(cpu)]
    return objects


def terminate(obj):
    obj["metadata"]["deletionTimestamp"] = "2026-03-01T00:00:00Z"

"""Which admission webhooks and policies a request goes through, and which of them are trusted."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from kubeplace.core.model import Obj, Selector, Store, dig
from kubeplace.core.schema import MUTATING_POLICY, MUTATING_WEBHOOKS, VALIDATING_POLICY, VALIDATING_WEBHOOKS, plural

# Patterns for the name of a webhook or of its configuration. These are on most clusters, and either leave an
# ordinary workload as it is or do what kubeplace models.
TRUSTED = [
    *("*.amazonaws.com", "*.k8s.aws"),  # EKS
    *("*.common-webhooks.networking.gke.io", "*.monitoring.googleapis.com"),  # GKE
    *("aks-*.azmk8s.io", "*.azure-workload-identity.io"),  # AKS
    "vpa.k8s.io",
]


class Request(NamedTuple):
    obj: Obj
    old: Obj | None = None  # what is kept of the object that it updates

    @property
    def operation(self) -> str:
        return "UPDATE" if self.old else "CREATE"


class Hook(NamedTuple):
    """A webhook, or a policy with one of its bindings."""

    name: str
    source: Obj  # the configuration or the policy
    matches: tuple[Obj, ...]  # each has rules and selectors, and a request must meet them all
    conditions: list[Obj]
    binding: Obj | None = None

    def __str__(self) -> str:
        kind = "mutating" if self.source["kind"].startswith("Mutating") else "validating"
        return f"the {kind} {'policy' if self.binding else 'webhook'} {self.name}"

    @property
    def how_to_trust(self) -> str:
        return f"To go on without it, pass --trust-webhook {self.name} (trust_webhooks=[{self.name!r}])."

    def selects(self, request: Request, store: Store) -> bool:
        """Whether its rules and selectors match. Its `conditions` need the whole object, and are not evaluated."""
        return all(_meets(request, match, store) for match in self.matches)

    def is_trusted(self, store: Store) -> bool:
        names = self.name, self.source["metadata"]["name"]
        patterns = (*TRUSTED, *store.settings.get("trust_webhooks", ()))
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def all_hooks(store: Store) -> list[Hook]:
    return [*mutating_hooks(store), *validating_webhooks(store), *validating_policies(store)]


def mutating_hooks(store: Store) -> list[Hook]:
    return [*_webhooks(store, MUTATING_WEBHOOKS), *_policies(store, MUTATING_POLICY)]


def validating_webhooks(store: Store) -> list[Hook]:
    return list(_webhooks(store, VALIDATING_WEBHOOKS))


def validating_policies(store: Store) -> list[Hook]:
    """Return the policies with a Deny binding. A binding that only warns or audits stops nothing."""
    hooks = _policies(store, VALIDATING_POLICY)
    return [hook for hook in hooks if "Deny" in dig(hook.binding, "spec", "validationActions")]


def _webhooks(store: Store, kind: str) -> Iterator[Hook]:
    for configuration in store.all(kind).values():
        for webhook in configuration.get("webhooks", ()):
            if rules := webhook.get("rules"):
                match = webhook | {"resourceRules": rules}
                yield Hook(webhook.get("name", ""), configuration, (match,), webhook.get("matchConditions", []))


def _policies(store: Store, kind: str) -> Iterator[Hook]:
    for binding in store.all(f"{kind}Binding").values():
        if policy := store.all(kind).get(dig(binding, "spec").get("policyName")):
            matches = dig(policy, "spec", "matchConstraints"), dig(binding, "spec", "matchResources")
            conditions = dig(policy, "spec").get("matchConditions", [])
            yield Hook(policy["metadata"]["name"], policy, matches, conditions, binding)


def _meets(request: Request, match: Obj, store: Store) -> bool:
    def covers(rule: Obj) -> bool:
        return _covers(rule, request, is_exact=match.get("matchPolicy") == "Exact")

    rules = match.get("resourceRules")
    if (rules and not any(map(covers, rules))) or any(map(covers, match.get("excludeResourceRules", ()))):
        return False
    objects = Selector.of(match.get("objectSelector", {}))
    if not any(objects.matches(dig(obj, "metadata").get("labels") or {}) for obj in (request.obj, request.old) if obj):
        return False
    metadata = request.obj["metadata"]
    if not (namespace := metadata["name"] if request.obj["kind"] == "Namespace" else metadata.get("namespace")):
        return True
    labels, rules = store.namespace_labels(namespace), Selector.of(match.get("namespaceSelector", {})).requirements
    are_unknown = store.is_snapshot() and store.lacks("Namespace") and namespace not in store.all("Namespace")
    return all(rule.admits(labels.get(rule.key)) or (are_unknown and rule.key not in labels) for rule in rules)


def _covers(rule: Obj, request: Request, is_exact: bool) -> bool:
    def has(field: str, *values: str) -> bool:
        return not {"*", *values}.isdisjoint(rule.get(field, ()))

    obj, resource = request.obj, plural(request.obj["kind"])
    group, _, version = obj["apiVersion"].rpartition("/")
    return (
        has("resources", resource, f"{resource}/*", "*/*")
        and has("operations", request.operation)
        and has("apiGroups", group)
        and (not is_exact or has("apiVersions", version))
        and rule.get("scope", "*") in ("*", "Namespaced" if "namespace" in obj["metadata"] else "Cluster")
        and (not rule.get("resourceNames") or obj["metadata"].get("name") in rule["resourceNames"])
    )

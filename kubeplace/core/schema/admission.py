"""Webhook configurations and admission policies. Addresses, certificates and a policy's patches are dropped."""

import json
from contextlib import suppress
from typing import Any

from kubeplace.core.model import Obj, replaced
from kubeplace.core.schema import parts
from kubeplace.core.schema.fields import Reader, list_of, one_of, prepared, struct, structs, text
from kubeplace.core.schema.parts import Kind, custom_resource, selector, texts

MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS = WEBHOOK_KINDS = (
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
)
MUTATING_POLICY, VALIDATING_POLICY = "MutatingAdmissionPolicy", "ValidatingAdmissionPolicy"
SAVED_WEBHOOKS = "kubeplace.dev/webhooks"
_GROUP = "admissionregistration.k8s.io"

_rules = structs(apiGroups=texts, apiVersions=texts, operations=texts, resources=texts, resourceNames=texts, scope=text)
_selectors = {
    "matchPolicy": one_of("", "Exact", "Equivalent"),
    "namespaceSelector": selector,
    "objectSelector": selector,
}
_match = struct(resourceRules=_rules, excludeResourceRules=_rules, **_selectors)
_expressions = structs("name expression", name=text, expression=text)
_webhooks = structs(
    "name",
    "admissionReviewVersions clientConfig failurePolicy reinvocationPolicy sideEffects timeoutSeconds",
    name=text,
    rules=_rules,
    matchConditions=_expressions,
    **_selectors,
)
_validating_policy = struct(
    "matchConstraints",
    "auditAnnotations",
    matchConstraints=_match,
    matchConditions=_expressions,
    variables=_expressions,
    paramKind=struct(apiVersion=text, kind=text),
    failurePolicy=one_of("", "Fail", "Ignore"),
    validations=structs("expression", "reason", expression=text, message=text, messageExpression=text),
)
_binding = struct(
    "policyName",
    policyName=text,
    matchResources=_match,
    paramRef=struct(name=text, namespace=text, selector=selector, parameterNotFoundAction=text),
    validationActions=list_of(one_of("Deny", "Warn", "Audit")),
)


def with_webhooks_disabled(configuration: Obj) -> Obj:
    """Move the webhooks into an annotation for saving, because the API server refuses a webhook with no address."""
    saved = json.dumps(configuration.get("webhooks", []))
    return replaced(
        replaced(configuration, "webhooks", value=None), "metadata", "annotations", SAVED_WEBHOOKS, value=saved
    )


def _with_saved_webhooks(configuration: Any) -> Any:
    with suppress(LookupError, RecursionError, TypeError, ValueError):
        webhooks = json.loads(configuration["metadata"]["annotations"][SAVED_WEBHOOKS])
        return {"webhooks": webhooks} | replaced(configuration, "metadata", "annotations", SAVED_WEBHOOKS, value=None)
    return configuration


def _object(required: str = "", **fields: Reader) -> Reader:
    return struct(required, "status", apiVersion=text, kind=text, metadata=parts.metadata_with(text), **fields)


def _optional(plural: str, spec: Reader) -> Kind:
    """A kind that clusters before 1.36 serve only if its API is enabled."""
    return custom_resource(_GROUP, "v1 v1beta1 v1alpha1", plural, namespaced=False, required="spec", spec=spec)


_configuration = Kind(f"{_GROUP}/v1", False, prepared(_object(webhooks=_webhooks), _with_saved_webhooks))
HOOK_KINDS = {
    MUTATING_WEBHOOKS: _configuration,
    VALIDATING_WEBHOOKS: _configuration,
    VALIDATING_POLICY: Kind(f"{_GROUP}/v1", False, _object("spec", spec=_validating_policy)),
    f"{VALIDATING_POLICY}Binding": Kind(f"{_GROUP}/v1", False, _object("spec", spec=_binding)),
    MUTATING_POLICY: _optional("mutatingadmissionpolicies", struct("", None, matchConstraints=_match)),
    f"{MUTATING_POLICY}Binding": _optional("mutatingadmissionpolicybindings", _binding),
}

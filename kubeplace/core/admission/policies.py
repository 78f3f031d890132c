"""Evaluate a ValidatingAdmissionPolicy on a request."""

import re
from contextlib import suppress
from typing import Any

from kubeplace.core.admission.webhooks import Hook, Request
from kubeplace.core.model import CelError, Obj, Store, dig, evaluate
from kubeplace.core.schema import KINDS, Reader, plural

# Only part of these two objects is kept, so an expression that reads them may see less than the API server does.
_PARTLY_KEPT = re.compile(r"\b(oldObject|namespaceObject)\b((?:\.\??\w+)*)(\s*[!=]=\s*null)?")


class PolicyInput:
    """The variables of a hook's expressions. One that is not known offline is left out, so that reading it fails."""

    def __init__(self, hook: Hook, request: Request, store: Store, manifests: list[Obj]) -> None:
        obj, metadata = request.obj, request.obj["metadata"]
        namespace = metadata.get("namespace", "")
        group, _, version = obj["apiVersion"].rpartition("/")
        self._spec = dig(hook.source, "spec")
        self._kinds = {"oldObject": obj["kind"] if request.old else "", "namespaceObject": "Namespace"}
        self._hook = hook
        self._values: dict[str, Any] = {
            "object": obj,
            "oldObject": request.old,
            "request": {
                "operation": request.operation,
                "name": metadata.get("name", ""),
                "namespace": namespace,
                "kind": {"group": group, "version": version, "kind": obj["kind"]},
                "resource": {"group": group, "version": version, "resource": plural(obj["kind"])},
                "dryRun": False,
            },
            "variables": {},
        }
        if not namespace:
            self._values["namespaceObject"] = None
        elif namespace in store.all("Namespace"):
            self._values["namespaceObject"] = {
                "metadata": {"name": namespace, "labels": store.namespace_labels(namespace)}
            }
        if "paramKind" not in self._spec:
            self._values["params"] = None
        elif params := _params(self._spec["paramKind"], dig(hook.binding, "spec", "paramRef"), namespace, manifests):
            self._values["params"] = params
        for variable in self._spec.get("variables", ()):
            with suppress(CelError):
                self._values["variables"][variable["name"]] = self._evaluate(variable["expression"])

    def is_ruled_out(self) -> bool:
        """Whether one of the hook's matchConditions is surely false."""
        for condition in self._hook.conditions:
            with suppress(CelError):
                if self._evaluate(condition["expression"]) is False:
                    return True
        return False

    def denial(self) -> str | None:
        """Return the message with which the policy denies the request. Raises CelError if the answer is not known."""
        errors = []
        for validation in self._spec.get("validations", ()):
            try:
                is_valid = self._evaluate(validation["expression"])
            except CelError as error:
                errors.append(error)
                continue
            if is_valid is not True:
                for condition in self._hook.conditions:
                    self._evaluate(condition["expression"])  # raises unless the policy surely applies
                return self._message(validation)
        if errors:
            raise errors[0]
        return None

    def _message(self, validation: Obj) -> str:
        with suppress(CelError):
            if "messageExpression" in validation and (message := self._evaluate(validation["messageExpression"])):
                return str(message)
        return str(validation.get("message") or f"failed expression: {validation['expression']}").strip()

    def _evaluate(self, expression: str) -> Any:
        for name, path, is_null_test in _PARTLY_KEPT.findall(expression):
            fields = re.findall(r"\w+", path)
            if self._kinds[name] and not (is_null_test and not fields) and not _is_kept(self._kinds[name], fields):
                raise CelError(f"it reads {name}{path}, which a snapshot does not keep whole")
        return evaluate(expression, self._values)


def _is_kept(kind: str, fields: list[str]) -> bool:
    """Whether the path leads to a value that the schema keeps in full. Any further steps are keys or methods."""
    reader: Reader | None = KINDS[kind].reader if kind in KINDS else None
    for name in fields:
        if not reader or not reader.fields:
            break
        reader = None if name == "annotations" else reader.fields.get(name)
    return reader is not None and not reader.fields


def _params(kind: Obj, reference: Obj, namespace: str, manifests: list[Obj]) -> Obj | None:
    """A snapshot keeps no ConfigMap, so the parameters are known only if the same change holds them."""
    for obj in manifests:
        is_named = obj["kind"] == kind.get("kind") and obj["metadata"]["name"] == reference.get("name")
        if is_named and obj["metadata"].get("namespace") in (None, reference.get("namespace") or namespace):
            return obj
    return None

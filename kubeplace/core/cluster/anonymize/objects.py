"""Rewrite a manifest. Every text gets its alias, unless its field and its form both show it to be public."""

import json
import re
from contextlib import suppress
from typing import Any

from kubeplace.core.cluster.anonymize import expressions, public
from kubeplace.core.cluster.anonymize.aliases import WORD, Aliases
from kubeplace.core.model import LIMIT_RANGER, NOT_CHECKED, REFUSED, Obj, controller_of, is_injection_setting
from kubeplace.core.schema import SAVED_WEBHOOKS, WORKLOAD_KIND, is_path

_LABEL_MAPS = {"annotations", "labels", "matchLabels", "nodeLabels", "nodeSelector", "selector"}
_AMOUNT_MAPS = {
    *("allocatable", "allocatedResources", "capacity", "consumedCapacity", "default", "defaultRequest", "evictionHard"),
    *("hard", "kubeReserved", "limits", "max", "maxLimitRequestRatio", "min", "overhead", "podFixed", "requests"),
    *("resourceUsage", "sparkConf", "systemReserved", "used"),
}
_FLAT_MAPS = {*_LABEL_MAPS, *_AMOUNT_MAPS, "flavors"}  # users choose their keys
_DEVICE_MAPS = {"attributes", "capacity", "counters"}
_AMOUNT_FIELDS = {
    *("borrowingLimit", "capacity", "consolidateAfter", "coreLimit", "coreRequest", "default", "duration"),
    *("expireAfter", "lendingLimit", "max", "maxSurge", "maxUnavailable", "maximumVolumeSize", "memory"),
    *("memoryLimit", "memoryOverhead", "memoryOverheadFactor", "min", "minAvailable", "nodes", "nominalQuota", "size"),
    *("step", "terminationGracePeriod", "total", "validValues", "value", "volumeSize", "weight", "averageValue"),
    *("completedIndexes", "failedIndexes", "numProcPerNode", "tolerance"),
}
_AMOUNT = re.compile(
    r"\s*[-+]?[\d.]+(e[-+]?\d+|[kmgtpe]i?b?|[bnu%])?\s*|([\d.]+(ms|[hms]))+|\d{1,6}([-,]\d{1,6})+", re.IGNORECASE
)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
_CRON = re.compile(
    r"@(year|annual|month|week|dai|hour)ly|@midnight"
    r"|(\d\d?\b|[ *?/,-]|mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)+",
    re.I,
)
_SETTING_KEY = re.compile(
    r".*[/-](cost|count|seconds|delay|disrupt|boost|parallelism|size|index|duration|hour|replicas)"
)
_COUNTS = {"completions", "instances", "maxExecutors", "maxReplicas", "numNodes", "parallelism", "replicas", "start"}
_SENTENCES = ("message", "description", REFUSED, NOT_CHECKED, LIMIT_RANGER)
_PLACES = ("kubeplace.dev/invalid", "kubeplace.dev/misspelt", "kubeplace.dev/unreadable", "kubeplace.dev/unknown-field")
_PLACEHOLDER = re.compile(r"(\$\((?:name|podSet)\))")
_SPARK_KEY = re.compile(
    r"(spark\.kubernetes\.(?:\w+\.)?(?:node\.selector|label|annotation)\.)(.+)"
    r"|(spark\.kubernetes\.\w+\.volumes\.\w+\.)([^.]+)(\..+)"
)


class Rewriter:
    """It passes over all objects twice: first for `aliases` to learn their words, and then to replace them."""

    def __init__(self) -> None:
        self.aliases = Aliases()
        self._values_of: dict[str, set[str]] = {}  # by the key of a label or a taint
        self._compared_keys: set[str] = set()
        self._expressions: dict[str, str] = {}
        self._ordinals: set[str] = set()  # the numbers that controllers may have added to names
        self._most_pods = 0
        self._is_declaration = False

    def __call__(self, obj: Obj) -> Obj:
        self._is_declaration = obj["kind"] == WORKLOAD_KIND
        self.aliases.names.update(obj["metadata"].get(part, "") for part in ("name", "namespace"))
        if obj["kind"] == "Pod" and not self.aliases.is_assigned and (owner := controller_of(obj)):
            self._ordinals.update(re.findall(r"\b\d{4,9}\b", obj["metadata"]["name"].removeprefix(owner["name"])))
        return self._map(obj, "")

    def assign(self) -> None:
        last = 2 * self._most_pods  # ordinals need not start at 0
        self.aliases.kept.update(number for number in self._ordinals if int(number) <= last)
        for key, values in self._values_of.items():
            self.aliases.keys.add(key)
            if key in self._compared_keys:
                self.aliases.compared |= values
            if public.HARDWARE_KEY.fullmatch(key):
                words = {word for value in values for word in re.findall(WORD, value)}
                public_words = set(filter(public.HARDWARE_WORD.fullmatch, words))
                self.aliases.kept |= public_words | {word.lower() for word in public_words}
        for expression in self._expressions:  # again, now that all keys are known
            expressions.rewritten(expression, self.aliases)
        self._expressions.clear()
        self.aliases.assign()

    def values_of(self, key: str) -> set[str]:
        return self._values_of.get(key, set())

    def _any(self, value: Any, field: str) -> Any:
        if isinstance(value, str):
            return self._text(value, field)
        if isinstance(value, dict):
            return self._map(value, field)
        if isinstance(value, list):
            return [self._any(entry, field) for entry in value]
        if field in _COUNTS and isinstance(value, int):
            self._most_pods = max(self._most_pods, value)
        return value

    def _map(self, entries: Obj, field: str) -> Obj:
        if field not in _FLAT_MAPS and isinstance(key := entries.get("key"), str):
            return self._rule(entries, key)
        new: Obj = {}
        for key, value in entries.items():
            if field in _FLAT_MAPS and isinstance(value, str):
                new[self._spark_key(key) if field == "sparkConf" else self.aliases(key)] = self._entry(
                    key, value, field
                )
            elif field in _DEVICE_MAPS and isinstance(value, dict):
                self._learn(key, value.values() if field == "attributes" else ())
                new[self.aliases(key)] = self._map(value, "")
            else:
                new[key if key in public.fields() else self.aliases(key)] = self._any(value, key)
        return new

    def _rule(self, rule: Obj, key: str) -> Obj:
        """A taint, a toleration or a requirement. Its value is a name, even if it looks like an amount."""
        self._learn(key, [rule.get("value"), *rule.get("values", ())])
        if rule.get("operator") in ("Gt", "Lt", "Gte", "Lte"):
            self._compared_keys.add(key)
        own = {"key": self.aliases(key)}
        own |= {"value": self.aliases(rule["value"])} if isinstance(rule.get("value"), str) else {}
        return own | self._map({field: value for field, value in rule.items() if field not in own}, "")

    def _learn(self, key: str, values: Any) -> None:
        if not self.aliases.is_assigned:
            self._values_of.setdefault(key, set()).update(value for value in values if isinstance(value, str))

    def _entry(self, key: str, value: str, field: str) -> str:
        if field == "sparkConf" and (parts := _SPARK_KEY.fullmatch(key)) and parts[2]:
            key, field = parts[2], "labels"
        if field not in _LABEL_MAPS:
            return value if field in _AMOUNT_MAPS and _is_amount(value) else self.aliases(value)
        self._learn(key, [value])
        if field == "annotations":
            if key == SAVED_WEBHOOKS:
                with suppress(ValueError):
                    return json.dumps(self._any(json.loads(value), "webhooks"))
            if key in _SENTENCES or _TIME.fullmatch(value):
                return self._text(value, key)
            if key in _PLACES:
                return self._path(value)
            if is_injection_setting(key, value):
                return value
        if self._is_declaration:
            return "".join(part if i % 2 else self.aliases(part) for i, part in enumerate(_PLACEHOLDER.split(value)))
        is_setting = key.partition("/")[0] in public.domains() and _SETTING_KEY.fullmatch(key)
        if is_setting and not re.search(r"(?<![\d.])\d{11}", value) and _is_amount(value):
            self.aliases.kept.update(re.findall(WORD, value))
        return self.aliases(value)

    def _text(self, text: str, field: str) -> str:
        if (field in _AMOUNT_FIELDS and _is_amount(text)) or _TIME.fullmatch(text):
            return text
        if field == "schedule" and _CRON.fullmatch(text):
            return text
        if field in _SENTENCES:
            return self._sentence(text)
        if field in ("expression", "messageExpression"):
            if text not in self._expressions:
                self._expressions[text] = expressions.rewritten(text, self.aliases)
            return self._expressions[text]
        if self._is_declaration and is_path(text):
            return self._path(text)
        if field in ("zone", "zoneID", "version", "declaredFeatures"):
            self._learn(field, [text])
        return self.aliases(text)

    def _sentence(self, text: str) -> str:
        counts_nodes = bool(re.match(r"0/\d{1,6} nodes are available", text))

        def replace(found: re.Match[str]) -> str:
            is_count = counts_nodes and re.fullmatch(r"(0/)?\d{1,6}", found[0])
            return found[0] if is_count or found[0] in public.MESSAGE_WORDS else self.aliases(found[0])

        return re.sub(r"[^\s\[\],;]*[^\s\[\],;.:]", replace, text)

    def _path(self, path: str) -> str:
        return re.sub(r"[^.\[\]]+", lambda step: step[0] if step[0] in public.fields() else self.aliases(step[0]), path)

    def _spark_key(self, key: str) -> str:
        def setting(text: str) -> str:
            return ".".join(word if word in public.SPARK_WORDS else self.aliases(word) for word in text.split("."))

        if not (parts := _SPARK_KEY.fullmatch(key)):
            return setting(key)
        return setting(parts[1] or parts[3]) + self.aliases(parts[2] or parts[4]) + setting(parts[5] or "")


def _is_amount(text: str) -> bool:
    """A quantity, a duration, a percentage or a list of indexes."""
    return bool(_AMOUNT.fullmatch(text))

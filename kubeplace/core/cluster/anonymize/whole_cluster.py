"""Anonymize a store: its objects, and the settings, notes and digests that go with them."""

import json
import re

from kubeplace.core.admission import all_hooks
from kubeplace.core.cluster.anonymize.aliases import Aliases
from kubeplace.core.cluster.anonymize.objects import Rewriter
from kubeplace.core.cluster.instance_types import PRICES
from kubeplace.core.cluster.loading import load_into
from kubeplace.core.cluster.saving import manifests_of
from kubeplace.core.io import as_config_map, from_config_map, is_saved_state, verify_digest, with_digest, yaml
from kubeplace.core.model import POOL_LABELS, Note, Obj, Store, dig, gc_paused, key_of, spec_digest
from kubeplace.core.schema import PRIORITY_EXPANDER, WORKLOAD_KIND, plural
from kubeplace.errors import InputError

_CHECKED_SETTINGS = ("kubernetes", "feature_gates", "shown_gates", "admission_plugins")  # only public words pass
_NODE_CLASS_DIGEST = "kubeplace.dev/node-class-digest"


def anonymized(store: Store) -> Store:
    with gc_paused():
        saved = manifests_of(store)
        settings, notes = from_config_map(saved.pop(), None) if saved and is_saved_state(saved[-1]) else ({}, [])
        objects = [verify_digest(obj, obj) for obj in saved]
        rewrite = Rewriter()
        for obj, _ in objects:
            rewrite(obj)
        _state(store, settings, notes, rewrite.aliases)
        rewrite.assign()
        for obj, _ in objects:
            _set_derived_aliases(obj, rewrite)
        rewritten = [_rewritten(obj, digest, rewrite) for obj, digest in objects]
        result = Store()
        if manifests := [*rewritten, *filter(None, [_state(store, settings, notes, rewrite.aliases)])]:
            load_into(result, manifests)
    return result


def _rewritten(obj: Obj, digest: str | None, rewrite: Rewriter) -> Obj:
    if obj["kind"] == "ConfigMap" and key_of(obj) == PRIORITY_EXPANDER:
        new = rewrite(obj) | {"data": {"priorities": _priorities(dig(obj, "data").get("priorities", ""), rewrite)}}
        new["metadata"]["name"] = obj["metadata"]["name"]
    else:
        new = rewrite(obj)
    return with_digest(new, digest) if digest else new


def _set_derived_aliases(obj: Obj, rewrite: Rewriter) -> None:
    aliases = rewrite.aliases
    if obj["kind"] == WORKLOAD_KIND and (kind := obj["spec"].get("kind")):
        aliases.set_alias(plural(kind), plural(aliases(kind)))
    elif _NODE_CLASS_DIGEST in dig(obj, "status"):  # or all its nodes would have drifted
        aliases.set_alias(spec_digest(obj), spec_digest(rewrite(obj)))


def _priorities(text: str, rewrite: Rewriter) -> str:
    """Replace each pattern of the priority expander by the pools that it matches."""
    pools = sorted(set().union(*map(rewrite.values_of, POOL_LABELS)))

    def matched(pattern: str) -> str:
        names = [re.escape(rewrite.aliases(pool)) for pool in pools if re.search(pattern, pool)]
        return pattern if pattern in (".*", ".+") else f"^({'|'.join(names)})$"

    try:
        levels = next(yaml.documents(text, PRIORITY_EXPANDER), None) or {}
        if all(isinstance(patterns, list) for patterns in levels.values()):
            return json.dumps({int(rank): [matched(str(each)) for each in levels[rank]] for rank in levels})
    except (AttributeError, InputError, TypeError, ValueError, re.error):
        pass
    return "anonymized"  # which is refused, as the text was


def _state(store: Store, settings: Obj, notes: list[Note], aliases: Aliases) -> Obj | None:
    """The ConfigMap of settings and notes. A note keeps only what decides verdicts, since its text may be anything."""
    kept = {name: settings[name] for name in _CHECKED_SETTINGS if name in settings}
    trusted = {aliases(hook.name) for hook in all_hooks(store) if hook.is_trusted(store)}
    prices = settings.get(PRICES, {})
    others = {
        "trust_webhooks": ["*"] if "*" in settings.get("trust_webhooks", ()) else sorted(trusted),
        "deleted_limit_ranges": list(map(aliases, settings.get("deleted_limit_ranges", ()))),
        PRICES: {aliases(name): {aliases(how): price for how, price in prices[name].items()} for name in prices},
    }
    width = len(str(len(notes)))
    blank = [
        Note(f"The text of note {i:0{width}} was anonymized.", note.kind, aliases(note.scope), aliases(note.missing))
        for i, note in enumerate(notes, 1)
    ]
    return as_config_map(kept | {name: value for name, value in others.items() if value}, blank)

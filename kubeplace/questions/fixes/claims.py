"""Fixes for a claim that cannot get a volume, or does not exist. No fix touches a claim that holds data."""

import re
from collections.abc import Iterator

from kubeplace.core.cluster import Apply
from kubeplace.core.model import Claim, dig, replaced, storage, tags
from kubeplace.core.scheduler import Reason
from kubeplace.core.schema import DEFAULT_CLASS
from kubeplace.questions.fixes.edits import ReplaceClaim, setting
from kubeplace.questions.fixes.steps import Situation, Step, closest

_DIGITS = re.compile(r"\d")


def correct_claim(situation: Situation) -> Iterator[Step]:
    refusal, namespace = situation.diagnosis.framework.refusal, situation.pod.cls.namespace
    if not (refusal and refusal.reason is Reason.VOLUME) and not situation.failing(Reason.VOLUME).any():
        return
    names = [key.partition("/")[2] for key in situation.store.all(storage.CLAIM) if key.startswith(f"{namespace}/")]
    # A claim that a pod uses, or whose name differs only by a number, is another pod's and not a typo.
    unused = [name for name in names if not situation.store.keys(tags.using_claim(f"{namespace}/{name}"))]
    for i, volume in enumerate(situation.written.get("volumes", ())):
        old = dig(volume, "persistentVolumeClaim").get("claimName")
        if not old or old in names or f"{namespace}/{old}" not in situation.pod.cls.claims:
            continue
        if new := closest(old, (name for name in unused if _DIGITS.sub("", name) != _DIGITS.sub("", old)), 0.85):
            change = setting("volumes", i, "persistentVolumeClaim", "claimName", value=new)
            effects = (f"There is no claim {old}. Check that {new} holds the data that it should have.",)
            yield Step("claim", f"mount the claim {new} in place of {old}", 3, (change,), side_effects=effects)
        yield from (_create_step(namespace, old, name) for name in _late_binding_classes(situation)[:1])
    for claim in storage.claims_of(situation.store, situation.pod.cls.claims):
        if not claim.volume_name:
            yield from _change_class_steps(situation, claim)


def _late_binding_classes(situation: Situation) -> list[str]:
    """Return the WaitForFirstConsumer classes, the default first. Where any other puts a volume is not known."""
    classes = situation.store.all(storage.CLASS)
    waiting = (name for name, each in classes.items() if each.get("volumeBindingMode") == "WaitForFirstConsumer")
    return sorted(waiting, key=lambda name: dig(classes[name], "metadata", "annotations", DEFAULT_CLASS) != "true")


def _create_step(namespace: str, name: str, storage_class: str) -> Step:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"apiVersion": "v1", "kind": storage.CLAIM, "metadata": {"name": name, "namespace": namespace}}
    return Step(
        "claim",
        f"create the missing claim {namespace}/{name} with the StorageClass {storage_class}",
        7,
        before=(Apply((claim | {"spec": spec | {"storageClassName": storage_class}},)),),
        side_effects=("Its volume is new and empty. The size, 1Gi, is a placeholder: set the one that you need.",),
    )


def _change_class_steps(situation: Situation, claim: Claim) -> Iterator[Step]:
    old, classes = claim.class_name, situation.store.all(storage.CLASS)
    waiting = [name for name in _late_binding_classes(situation) if name != old]
    near = None if old in classes else closest(old, waiting)
    choices = [near] if near else waiting[:2]
    instead = f" in place of {old}" if old else ""
    for new in choices:
        yield Step(
            "claim",
            f"make the claim {claim.key} again with the StorageClass {new}{instead}",
            2 if near else 6,
            before=(ReplaceClaim((replaced(claim.manifest, "spec", "storageClassName", value=new),)),),
            side_effects=(f"The claim has no volume yet, so no data is lost. Check that {new} suits it.",),
        )

"""Fixes for a claim that cannot get a volume, or does not exist. No fix touches a claim that holds data."""

from collections.abc import Iterator

from kubeplace.analysis.fixes.steps import Situation, Step, closest
from kubeplace.cluster.respec import setting
from kubeplace.cluster.room_edits import ReplaceClaim
from kubeplace.model import storage
from kubeplace.model.objects import Obj, dig, key_of, replaced
from kubeplace.scheduler.plugin import Reason


def correct_claim(now: Situation) -> Iterator[Step]:
    refusal, namespace = now.diagnosis.plan.refusal, now.pod.cls.namespace
    if not (refusal and refusal.reason is Reason.VOLUME) and not now.failing(Reason.VOLUME).any():
        return
    names = [key.partition("/")[2] for key in now.store.all(storage.CLAIM) if key.startswith(f"{namespace}/")]
    workload = now.base.find(now.target)
    spec = dig(workload, "spec", "template", "spec") if workload else now.pod.spec.manifest
    for i, volume in enumerate(spec.get("volumes", ())):
        old = dig(volume, "persistentVolumeClaim").get("claimName")
        if old and old not in names and (new := closest(old, names, 0.8)):
            change = setting("volumes", i, "persistentVolumeClaim", "claimName", value=new)
            effects = (f"There is no claim {old}. Check that {new} holds the data that it should have.",)
            yield Step("claim", f"mount the claim {new} in place of {old}", 3, (change,), side_effects=effects)
    for claim in storage.claims_of(now.store, now.pod.cls.claims):
        if not storage.volume_name(claim):
            yield from _reclassing(now, claim)


def _reclassing(now: Situation, claim: Obj) -> Iterator[Step]:
    """Only a class that waits for the pod can be tried: where any other puts the volume is not known."""
    old, classes = storage.class_name(claim), now.store.all(storage.CLASS)
    waiting = [
        name for name, c in classes.items() if c.get("volumeBindingMode") == "WaitForFirstConsumer" and name != old
    ]
    near = None if old in classes else closest(old, waiting)
    for new in [near] if near else waiting[:2]:
        yield Step(
            "claim",
            f"make the claim {key_of(claim)} again with the StorageClass {new}{f' in place of {old}' * bool(old)}",
            2 if near else 6,
            before=(ReplaceClaim((replaced(claim, "spec", "storageClassName", value=new),)),),
            side_effects=(f"The claim has no volume yet, so no data is lost. Check that {new} suits it.",),
        )

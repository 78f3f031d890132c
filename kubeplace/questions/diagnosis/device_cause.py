"""Explains a pod whose claims cannot get devices."""

import re
from collections.abc import Sequence

from kubeplace.core.devices import (
    Device,
    Lack,
    Request,
    in_class,
    names_read,
    on_offer,
    properties,
    suitable,
    verdict,
    wish,
)
from kubeplace.core.model import abridged, counted, listed
from kubeplace.core.scheduler import Reason
from kubeplace.errors import suggestion
from kubeplace.questions.diagnosis.diagnosis import Diagnosis


def devices_not_offered(diagnosis: Diagnosis) -> str | None:
    """The request that no device suits, on the nodes that the pod selects, and what those have instead."""
    plugin, lacks = diagnosis.framework.devices, diagnosis.device_lacks
    wanted = ~diagnosis.unwanted | diagnosis.unwanted.all()
    if not plugin or (lacks[wanted] < Lack.NONE_SUITS).any():
        return None
    shortage, devices = plugin.shortage_on(int(diagnosis.ranking[0])), plugin.devices_on(wanted)
    for claim, request in shortage.unmet:
        if not any(suitable(each, devices) for each in request):
            everywhere = plugin.devices_on(wanted | True)
            is_elsewhere = any(suitable(each, everywhere) for each in request)
            nowhere = "no node that it selects" if is_elsewhere else "no node"
            others = (_instead(each, devices if is_elsewhere else everywhere) for each in request)
            wishes = ", or else ".join(map(wish, request))
            label = shortage.label(claim, request[0]).replace(request[0].name, request[0].name.partition("/")[0], 1)
            return f"{label} wants {wishes}; {nowhere} has such a device{''.join(dict.fromkeys(others))}"
    return None


def closest_shortage(diagnosis: Diagnosis) -> str | None:
    """What the closest node lacks, if that is devices and nothing else."""
    plugin, row = diagnosis.framework.devices, int(diagnosis.ranking[0])
    failing = {rejection.failure.reason for rejection in diagnosis.rejections if rejection.nodes[row]}
    if not plugin or failing != {Reason.DEVICE} or diagnosis.device_lacks[row] < 0:
        return None
    if plugin.out_of_reach[row]:
        return None
    sentence = next(plugin.shortage_on(row).sentences(diagnosis.table.nodes[row].name))
    lacks = diagnosis.device_lacks[~diagnosis.unwanted & ~plugin.out_of_reach]
    others = int(((lacks >= 0) & (lacks <= Lack.TOO_FEW)).sum()) - 1
    more = counted(others, "other node with such devices falls", "other nodes with such devices fall")
    return f"{sentence}; {more} short too" if others > 0 else sentence


def with_device_hint(diagnosis: Diagnosis, refusal: str) -> str:
    """Add the names that do exist to an error about one that does not."""
    if missing := re.search(r"device class (\S+) does not exist$", refusal):
        classes = sorted(diagnosis.store.all("DeviceClass"))
        return refusal + (f"; the cluster has {abridged(classes, 5)}" if classes and missing[1] not in classes else "")
    plugin, key = diagnosis.framework.devices, re.search(r"no such key: (\S+)$", refusal)
    if not plugin or "CEL runtime error" not in refusal:
        return refusal
    devices = plugin.devices_on(diagnosis.table.everywhere(True))
    if key:
        return f"{refusal}; {_where_to_find(key[1], devices)}"
    requests = (request for claim in plugin.shortage_on(0).claims for request in claim.alternatives)
    for selector in (selector for request in requests for selector in request.selectors):
        for device in (each for each in devices if isinstance(verdict(selector, each.id[0], each.manifest), str)):
            values = [f"{name} {value}" for name, value in properties(device).items() if name in names_read(selector)]
            has = f", and the device has {listed(values)}" if values else ""
            return f"{refusal.removesuffix('.')}; the selector is {' '.join(selector.split())}{has}"
    return refusal


def _where_to_find(name: str, devices: Sequence[Device]) -> str:
    paths = {
        f"device.{part}['{key.rpartition('/')[0] or device.id[0]}'].{name}"
        for device in devices
        for part in ("attributes", "capacity")
        for key in device.manifest.get(part, ())
        if key.rpartition("/")[2] == name
    }
    if not paths:
        names = sorted({each for device in devices for each in properties(device)})
        return (
            f"no device has it.{suggestion(name, names)}"
            if suggestion(name, names)
            else f"the devices have only {listed(names, 12)}"
        )
    if all(name in properties(device) for device in devices):
        return f"the devices have it as {listed(sorted(paths))}"
    return f"only some devices have it, as {listed(sorted(paths))}, which has() can test for"


def _instead(request: Request, devices: Sequence[Device]) -> str:
    if of_class := in_class(request, devices):
        return f", only {others}" if (others := on_offer(request, of_class)) else ""
    drivers = sorted({device.id[0] for device in devices})
    if drivers:
        return f", as the class {request.device_class} selects none of those from {abridged(drivers, 3)}"
    return ", as no ResourceSlice offers any"

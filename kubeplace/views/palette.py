"""How each verdict looks. Hue alone cannot carry ten reasons, so each has a hue, a line style and a label."""

from typing import NamedTuple

from kubeplace.scheduler.plugin import Reason

BOUND = "bound"  # the edge between a pod and the node that it is on


class Look(NamedTuple):
    label: str
    light: str
    dark: str
    dashes: str = ""


_INK = "#212121", "#f2f2f2"
_GREY = "#8c8c8c", "#8c8c8c"
_REFUSES, _ELSEWHERE, _NO_ROOM = ("#8a3410", "#ff9f80"), ("#17478f", "#8fbcff"), ("#b38a00", "#9c8410")
_NEIGHBOURS, _STORAGE = ("#d94ad0", "#cc2bb8"), ("#24957f", "#217a66")
_DASHED = "7 4"

LOOKS: dict[str, Look] = {
    Reason.FITS: Look("fits", *_INK),
    Reason.NOT_CHECKED: Look("not checked", *_GREY, "2 3"),
    Reason.TAINT: Look("taint", *_REFUSES),
    Reason.CORDONED: Look("cordoned", *_REFUSES, _DASHED),
    Reason.NODE_AFFINITY: Look("node affinity", *_ELSEWHERE),
    Reason.NODE_NAME: Look("node name", *_ELSEWHERE, _DASHED),
    Reason.RESOURCES: Look("resources", *_NO_ROOM),
    Reason.HOST_PORT: Look("host port", *_NO_ROOM, _DASHED),
    Reason.SPREAD: Look("spread", *_NEIGHBOURS),
    Reason.POD_AFFINITY: Look("pod affinity", *_NEIGHBOURS, _DASHED),
    Reason.VOLUME: Look("volume", *_STORAGE),
    Reason.VOLUME_LIMIT: Look("volume limit", *_STORAGE, _DASHED),
    BOUND: Look("runs here", *_GREY),
}


def reason_styles() -> str:
    """CSS that gives the class ``kp-REASON`` its colour, in either theme, and its dashes."""
    return "".join(
        f".kp-{reason}{{color:{look.light};stroke-dasharray:{look.dashes or 'none'}}}"
        f"[data-jp-theme-light=false] .kp-{reason}{{color:{look.dark}}}"
        for reason, look in LOOKS.items()
    )

"""How each verdict looks in either theme, and the picture's style sheet. No reason is shown by its hue alone."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote

from kubeplace.core.scheduler import Reason

NOT_ADMITTED = "not_admitted"  # the node would take the pod, which never reaches the scheduler
# The edges between a pod and the node that it is on.
BOUND, TERMINATING, NODE_DOWN = "bound", "terminating", "node_down"


class Hue(NamedTuple):
    light: str
    dark: str


class Look(NamedTuple):
    label: str
    style: str  # its CSS class
    hue: Hue
    dashes: str = ""


INK, MUTED, PAPER = Hue("#212121", "#f2f2f2"), Hue("#616161", "#b0b0b0"), Hue("#ffffff", "#111111")
LINK, ALARM = Hue("#1565c0", "#64b5f6"), Hue("#c62828", "#ff6b6b")
_GREY = Hue("#8c8c8c", "#8c8c8c")
_REFUSES = Hue("#8a3410", "#ff9f80")
_ELSEWHERE = Hue("#17478f", "#8fbcff")
_NO_ROOM = Hue("#b38a00", "#9c8410")
_NEIGHBOURS = Hue("#d94ad0", "#cc2bb8")
_STORAGE = Hue("#24957f", "#217a66")
_DASHED = "7 4"

LOOKS: dict[str, Look] = {
    verdict: Look(label, f"kp-{verdict}", hue, dashes)
    for verdict, label, hue, dashes in [
        (Reason.FITS, "fits", INK, ""),
        (Reason.NOT_CHECKED, "not checked", _GREY, "2 3"),
        (NOT_ADMITTED, "not admitted", ALARM, "2 3"),
        (Reason.TAINT, "taint", _REFUSES, ""),
        (Reason.CORDONED, "cordoned", _REFUSES, _DASHED),
        (Reason.NODE_AFFINITY, "node affinity", _ELSEWHERE, ""),
        (Reason.NODE_NAME, "node name", _ELSEWHERE, _DASHED),
        (Reason.RESOURCES, "resources", _NO_ROOM, ""),
        (Reason.HOST_PORT, "host port", _NO_ROOM, _DASHED),
        (Reason.SPREAD, "spread", _NEIGHBOURS, ""),
        (Reason.POD_AFFINITY, "pod affinity", _NEIGHBOURS, _DASHED),
        (Reason.VOLUME, "volume", _STORAGE, ""),
        (Reason.VOLUME_LIMIT, "volume limit", _STORAGE, _DASHED),
        (BOUND, "runs here", _GREY, ""),
        (TERMINATING, "Terminating", _GREY, _DASHED),
        (NODE_DOWN, "node is down", ALARM, _DASHED),
    ]
}
# For users' own plugins, in the order of the profile. No built-in reason has these hues, or a dot between dashes.
_PLUGIN_LINES = [
    (Hue("#6d3fd6", "#b79cff"), "12 3 3 3"),
    (Hue("#0b8fc4", "#4dd0e1"), "12 3 3 3 3 3"),
    (Hue("#5c8a00", "#aed581"), "18 3 3 3"),
    (Hue("#e0660b", "#ffc94d"), "6 3 2 3"),
]


def verdict_of(reason: str, plugin: str) -> str:
    """One word for a failing check: its reason or, for a user's own plugin, ``plugin:Name``."""
    return f"{Reason.PLUGIN}:{quote(plugin, safe='')}" if reason == Reason.PLUGIN else str(reason)


def looks_with(plugins: Sequence[str]) -> dict[str, Look]:
    """The look of every verdict, in the order of a legend, with the users' plugins of these names."""
    looks = dict(LOOKS)
    for i, name in enumerate(plugins):
        line = i % len(_PLUGIN_LINES)
        looks[verdict_of(Reason.PLUGIN, name)] = Look(name, f"kp-plugin-{line}", *_PLUGIN_LINES[line])
    return looks


def themed(rules: Iterable[tuple[str, str, Hue]]) -> str:
    """CSS from (selector, property, hue), for a light page and for a dark one.

    Inside JupyterLab the page says that it is dark. A picture or a report that stands alone has the class
    ``kp-alone`` on its root, and asks the browser, which passes JupyterLab's theme on to an ``<img>``.
    """
    light, in_lab, alone = [], [], []
    for selector, name, hue in rules:
        light.append(f"{selector}{{{name}:{hue.light}}}")
        in_lab.append(f"[data-jp-theme-light=false] {selector}{{{name}:{hue.dark}}}")
        alone.append(f":root.kp-alone {selector}{{{name}:{hue.dark}}}")
    return "".join([*light, *in_lab, "@media (prefers-color-scheme:dark){", *alone, "}"])


def verdict_styles() -> str:
    """CSS that gives the class of each look its colour and its dashes."""
    looks = looks_with([str(line) for line in range(len(_PLUGIN_LINES))]).values()
    dashes = "".join(f".{look.style}{{stroke-dasharray:{look.dashes}}}" for look in looks if look.dashes)
    return themed((f".{look.style}", "color", look.hue) for look in looks) + dashes


_SHAPES = """
.kp{font:13px system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif}
.kp .kp-title{font-size:17px;font-weight:600}
.kp .kp-title.kp-compact{font-size:15px}
.kp .kp-name,.kp .kp-lacking{font-weight:600}
.kp .kp-small,.kp .kp-label{font-size:11px}
.kp .kp-link{font-size:12px}
.kp .kp-card{fill:#808080;fill-opacity:.06;stroke:#808080;stroke-opacity:.35}
.kp .kp-bare{fill-opacity:0;stroke:none}
.kp .kp-pill{fill-opacity:1;stroke:currentColor;stroke-opacity:1;stroke-dasharray:none}
.kp .kp-selected{stroke-width:2;stroke-opacity:1}
.kp .kp-down{stroke-dasharray:5 3;stroke-opacity:1}
.kp .kp-track{fill:#808080;fill-opacity:.2}
.kp .kp-used{fill:#808080;fill-opacity:.7}
.kp .kp-line{fill:none;stroke:currentColor}
.kp .kp-faint{opacity:.5}
.kp .kp-share{stroke:currentColor;stroke-width:6}
.kp .kp-hatched{stroke-dasharray:3 1.5}
.kp.kp .kp-ink.kp-ink.kp-ink{fill:currentColor}
""".replace("\n", "")
_COLOURS = [
    (".kp-page", "fill", PAPER),
    (".kp-drawn text", "fill", INK),
    (".kp-drawn .kp-small", "fill", MUTED),
    (".kp-drawn .kp-lacking", "fill", INK),
    (".kp-drawn .kp-alarm", "fill", ALARM),
    (".kp-drawn .kp-link", "fill", LINK),
    (".kp-drawn .kp-pill", "fill", PAPER),
    (".kp-drawn .kp-selected", "stroke", INK),
    (".kp-drawn .kp-down", "stroke", ALARM),
    (".kp-drawn .kp-down", "fill", ALARM),
]
STYLE = _SHAPES + themed(_COLOURS) + verdict_styles()

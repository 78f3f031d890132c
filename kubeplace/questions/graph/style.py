"""The style of each verdict in both themes, and the picture's style sheet. No reason is shown by colour alone."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote

from kubeplace.core.scheduler import Reason

NOT_ADMITTED = "not_admitted"  # the node would accept the pod, but the pod never reaches the scheduler
GANG = "gang"  # the node would accept the pod, but too few of its gang fit
# The edges between a pod and the node that it is on.
BOUND, TERMINATING, NODE_DOWN = "bound", "terminating", "node_down"


class Colour(NamedTuple):
    light: str
    dark: str


class VerdictStyle(NamedTuple):
    label: str
    css_class: str
    colour: Colour
    dashes: str = ""


TEXT_COLOUR, MUTED, PAPER = Colour("#212121", "#f2f2f2"), Colour("#616161", "#b0b0b0"), Colour("#ffffff", "#111111")
LINK, ALARM = Colour("#1565c0", "#64b5f6"), Colour("#c62828", "#ff6b6b")
_GREY = Colour("#8c8c8c", "#8c8c8c")
_TAINTS = Colour("#8a3410", "#ff9f80")
_NODE_SELECTION = Colour("#17478f", "#8fbcff")
_CAPACITY = Colour("#b38a00", "#9c8410")
_OTHER_PODS = Colour("#d94ad0", "#cc2bb8")
_STORAGE = Colour("#24957f", "#217a66")
_DASHED = "7 4"

VERDICT_STYLES: dict[str, VerdictStyle] = {
    verdict: VerdictStyle(label, f"kp-{verdict}", colour, dashes)
    for verdict, label, colour, dashes in [
        (Reason.FITS, "fits", TEXT_COLOUR, ""),
        (Reason.NOT_CHECKED, "not checked", _GREY, "2 3"),
        (NOT_ADMITTED, "not admitted", ALARM, "2 3"),
        (GANG, "gang does not fit", ALARM, "3 2 3 7"),
        (Reason.TAINT, "taint", _TAINTS, ""),
        (Reason.CORDONED, "cordoned", _TAINTS, _DASHED),
        (Reason.NODE_AFFINITY, "node affinity", _NODE_SELECTION, ""),
        (Reason.NODE_NAME, "node name", _NODE_SELECTION, _DASHED),
        (Reason.NODE_FEATURE, "node feature", _NODE_SELECTION, "2 3"),
        (Reason.RESOURCES, "resources", _CAPACITY, ""),
        (Reason.HOST_PORT, "host port", _CAPACITY, _DASHED),
        (Reason.SPREAD, "spread", _OTHER_PODS, ""),
        (Reason.POD_AFFINITY, "pod affinity", _OTHER_PODS, _DASHED),
        (Reason.VOLUME, "volume", _STORAGE, ""),
        (Reason.VOLUME_LIMIT, "volume limit", _STORAGE, _DASHED),
        (Reason.DEVICE, "device", _CAPACITY, "3 2 3 7"),
        (BOUND, "runs here", _GREY, ""),
        (TERMINATING, "Terminating", _GREY, _DASHED),
        (NODE_DOWN, "node is down", ALARM, _DASHED),
    ]
}
# For users' own plugins, in profile order. No built-in reason uses these colours or a dash-dot line.
_PLUGIN_LINES = [
    (Colour("#6d3fd6", "#b79cff"), "12 3 3 3"),
    (Colour("#0b8fc4", "#4dd0e1"), "12 3 3 3 3 3"),
    (Colour("#5c8a00", "#aed581"), "18 3 3 3"),
    (Colour("#e0660b", "#ffc94d"), "6 3 2 3"),
]


def verdict_of(reason: str, plugin: str) -> str:
    """The verdict for a failing check: its reason or, for a user's own plugin, ``plugin:Name``."""
    return f"{Reason.PLUGIN}:{quote(plugin, safe='')}" if reason == Reason.PLUGIN else str(reason)


def styles_with_plugins(plugins: Sequence[str]) -> dict[str, VerdictStyle]:
    """The style of every verdict in legend order, including those of the named user plugins."""
    styles = dict(VERDICT_STYLES)
    for i, name in enumerate(plugins):
        line = i % len(_PLUGIN_LINES)
        styles[verdict_of(Reason.PLUGIN, name)] = VerdictStyle(name, f"kp-plugin-{line}", *_PLUGIN_LINES[line])
    return styles


def themed(rules: Iterable[tuple[str, str, Colour]]) -> str:
    """CSS from (selector, property, colour), for a light page and for a dark one.

    JupyterLab marks a dark page with an attribute. A standalone picture or report has the class ``kp-alone`` on its
    root and uses ``prefers-color-scheme``, which inside an ``<img>`` follows JupyterLab's theme.
    """
    light, in_lab, standalone = [], [], []
    for selector, name, colour in rules:
        light.append(f"{selector}{{{name}:{colour.light}}}")
        in_lab.append(f"[data-jp-theme-light=false] {selector}{{{name}:{colour.dark}}}")
        standalone.append(f":root.kp-alone {selector}{{{name}:{colour.dark}}}")
    return "".join([*light, *in_lab, "@media (prefers-color-scheme:dark){", *standalone, "}"])


def verdict_css() -> str:
    """CSS that sets the colour and the dashes of each verdict's class."""
    styles = styles_with_plugins([str(line) for line in range(len(_PLUGIN_LINES))]).values()
    dashes = "".join(f".{style.css_class}{{stroke-dasharray:{style.dashes}}}" for style in styles if style.dashes)
    return themed((f".{style.css_class}", "color", style.colour) for style in styles) + dashes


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
    (".kp-drawn text", "fill", TEXT_COLOUR),
    (".kp-drawn .kp-small", "fill", MUTED),
    (".kp-drawn .kp-lacking", "fill", TEXT_COLOUR),
    (".kp-drawn .kp-alarm", "fill", ALARM),
    (".kp-drawn .kp-link", "fill", LINK),
    (".kp-drawn .kp-pill", "fill", PAPER),
    (".kp-drawn .kp-selected", "stroke", TEXT_COLOUR),
    (".kp-drawn .kp-down", "stroke", ALARM),
    (".kp-drawn .kp-down", "fill", ALARM),
]
STYLE = _SHAPES + themed(_COLOURS) + verdict_css()

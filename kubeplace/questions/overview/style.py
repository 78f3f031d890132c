"""The style sheet that the overview and the map add to the graph's."""

from kubeplace.core.display import tag
from kubeplace.questions.graph import ALARM, STYLE, TEXT_COLOUR, Colour, themed

_NAMESPACES = [
    Colour("#3d6fa8", "#6f9fd8"),
    Colour("#e3a857", "#c98f3d"),
    Colour("#3f8f7a", "#8fd3c0"),
    Colour("#c4a3d9", "#8467a8"),
    Colour("#a8505f", "#f0a3ae"),
    Colour("#b5c95c", "#6f7f2e"),
]
_SHAPES = """
.kp .kp-others{color:#9a9a9a}
.kp .kp-solid{fill:currentColor}
.kp .kp-tint{fill:currentColor;fill-opacity:.2}
.kp .kp-tint.kp-fits{fill-opacity:.55}
.kp .kp-hollow{fill:none;stroke:currentColor;stroke-dasharray:none}
.kp .kp-outline{fill:none;stroke-width:1}
.kp .kp-cross{fill:none;stroke-width:1.6}
.kp .kp-under{stroke-width:2}
.kp .kp-finding{font-size:12px}
.kp .kp-rule{stroke:#808080;stroke-opacity:.25}
.kp .kp-target{fill:transparent}
""".replace("\n", "")
_COLOURS = [
    *((f".kp-namespace-{i}", "color", colour) for i, colour in enumerate(_NAMESPACES)),
    (".kp-outline", "stroke", TEXT_COLOUR),
    (".kp-cross", "stroke", ALARM),
]
MAP_STYLE = _SHAPES + themed(_COLOURS)


def document(parts: list[str], width: int, height: float, description: str, embedded: bool = False) -> str:
    """An SVG. An `embedded` one relies on its page to include `STYLE` and `MAP_STYLE`."""
    return tag(
        "svg",
        "" if embedded else tag("style", STYLE, MAP_STYLE),
        tag("g", tag("rect", width=width, height=round(height), cls="kp-page"), *parts, cls="kp-drawn"),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width} {round(height)}",
        width=width,
        height=round(height),
        role="img" if embedded else "group",
        aria_label=description,
        cls="kp kp-alone tex2jax_ignore mathjax_ignore",
    )

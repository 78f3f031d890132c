"""Renders a figure as SVG, and as HTML that adds tooltips. Neither needs a script."""

from collections.abc import Callable, Iterator
from html import escape
from itertools import pairwise

from kubeplace.core.display import charts, html
from kubeplace.questions.run.timelines.figure import FONT, TEXT_SIZE, TITLE_SIZE, Area, Band, Figure, Rule, Text
from kubeplace.questions.run.timelines.layout import RIGHT_MARGIN, WIDTH
from kubeplace.questions.run.timelines.text_width import width_of

_TITLE_LINE, _LEGEND_LINE, _SWATCH, _AXIS = 21, 18, 11, 24
_SMALLEST_TEXT = 11
_NARROW_WIDTHS = (640, 420)

# An untrusted notebook drops this style sheet and shows the browser's own tooltips instead. In a trusted one, the empty
# title of the inner element suppresses the browser's.
_TOOLTIP_STYLE = (
    "[data-jp-theme-light=false] .kp-timeline{color-scheme:dark}"
    ".kp-tip>i{position:absolute;inset:0}"
    ".kp-tip:hover{outline:1.5px solid var(--jp-ui-font-color1,#212121);z-index:2}"
    ".kp-tip:hover::after{content:attr(title);position:absolute;top:calc(100% + 4px);left:0;width:max-content;"
    "max-width:420px;padding:5px 8px;white-space:pre-line;overflow-wrap:anywhere;pointer-events:none;"
    "font:12px/1.35 sans-serif;text-align:left;color:var(--jp-ui-font-color1,#212121);"
    "background:var(--jp-layout-color1,#fff);border:1px solid #888;border-radius:3px;box-shadow:0 1px 4px #0005}"
    ".kp-tip.kp-right:hover::after{left:auto;right:0}"
    ".kp-tip.kp-low:hover::after{top:auto;bottom:calc(100% + 4px)}"
)


def for_any_width(figure_at: Callable[[float], Figure]) -> str:
    """The picture as HTML. Where its text would get too small, a narrower layout without tooltips takes its place."""
    wide = SvgRenderer(figure_at(WIDTH))
    narrow = {width: SvgRenderer(figure_at(width)).svg() for width in _NARROW_WIDTHS}
    rules = (
        f".kp-widths{{container-type:inline-size}}@container (width<{WIDTH * _SMALLEST_TEXT / TEXT_SIZE:.0f}px)"
        "{.kp-widths>.kp-timeline{display:none}.kp-widths>.kp-narrow{display:block!important}}"
    )
    hidden = html.tag("div", html.pictures(narrow, " ".join(wide.figure.title)), cls="kp-narrow", style="display:none")
    return html.tag("style", rules) + html.tag("div", wide.html(), hidden, cls="kp-widths")


class SvgRenderer:
    def __init__(self, figure: Figure) -> None:
        self.figure = figure
        self.width = figure.gutter + figure.axis.width + RIGHT_MARGIN
        self._legend = list(self._legend_places())
        self._legend_top = _TITLE_LINE * len(figure.title) + 4
        self.top = self._legend_top + _LEGEND_LINE * (self._legend[-1][1] + 1 if self._legend else 0)
        self._tops = [self.top + sum(band.height for band in figure.bands[:i]) for i in range(len(figure.bands))]
        self.bottom = self.top + sum(band.height for band in figure.bands) + 2
        self.height = self.bottom + _AXIS

    def svg(self) -> str:
        """A standalone SVG document, which follows the theme of the page that shows it."""
        return self._svg(html.tag("style", charts.STANDALONE_SVG_STYLE))

    def html(self, inline: bool = False) -> str:
        """The picture with tooltips on top. Unless `inline`, it is an image, as untrusted notebooks strip SVG."""
        picture = self._svg("") if inline else html.image(self.svg(), " ".join(self.figure.title))
        tips = "".join(
            self._tooltip(area, top, str(tip))
            for band, top in zip(self.figure.bands, self._tops, strict=True)
            for area, tip in band.tips
        )
        min_width = self.width * _SMALLEST_TEXT / TEXT_SIZE
        frame = f"position:relative;line-height:0;max-width:{self.width:.0f}px;min-width:{min_width:.0f}px"
        if not inline:
            frame += ";margin-bottom:10px"
        return f'<style>{_TOOLTIP_STYLE}</style><div class="kp-timeline" style="{frame}">{picture}{tips}</div>'

    def _svg(self, style: str) -> str:
        figure = self.figure
        title = (
            html.tag(
                "text", html.escape(line), y=_TITLE_LINE * i + TITLE_SIZE, font_size=TITLE_SIZE, font_weight="bold"
            )
            for i, line in enumerate(figure.title)
        )
        bands = (
            html.tag("g", *_marks(band), transform=f"translate({figure.gutter} {top})")
            for band, top in zip(figure.bands, self._tops, strict=True)
        )
        return html.tag(
            "svg",
            style,
            *title,
            *self._legend_marks(),
            *bands,
            html.tag("g", *self._axis_marks(), transform=f"translate({figure.gutter} {self.bottom})"),
            xmlns="http://www.w3.org/2000/svg",
            width=round(self.width),
            height=round(self.height),
            viewBox=f"0 0 {self.width:.0f} {self.height:.0f}",
            role="img",
            aria_label=" ".join(figure.title),
            font_family=FONT,
            font_size=TEXT_SIZE,
            fill=charts.TEXT_COLOUR,
        )

    def _legend_places(self) -> Iterator[tuple[float, int, str, str]]:
        x, line = 0.0, 0
        for fill, label in self.figure.legend.items():
            needed = _SWATCH + width_of(label) + 20
            if x and x + needed > self.width:
                x, line = 0.0, line + 1
            yield x, line, fill, label
            x += needed

    def _legend_marks(self) -> Iterator[str]:
        for x, line, fill, label in self._legend:
            y = self._legend_top + _LEGEND_LINE * line + 3
            yield html.tag("rect", x=x, y=y, width=_SWATCH, height=_SWATCH, fill=fill)
            yield _text(Text(x + _SWATCH + 5, y + _SWATCH / 2, label))

    def _axis_marks(self) -> Iterator[str]:
        axis = self.figure.axis
        edges = [0.0, *(axis.x(time) for fold in axis.folds for time in fold), axis.x(axis.end)]
        for i, (left, right) in enumerate(pairwise(edges)):
            dots = "1 4" if i % 2 else None  # every other segment is a fold
            yield html.tag("line", x1=left, x2=right, stroke=charts.GREY, stroke_dasharray=dots, stroke_width=1.5)
        for x, label in axis.ticks():
            yield html.tag("line", x1=x, x2=x, y2=5, stroke=charts.GREY)
            yield html.tag("text", html.escape(label), x=x, y=18, text_anchor="middle")

    def _tooltip(self, area: Area, top: float, tooltip: str) -> str:
        left, y = self.figure.gutter + area.left, top + area.top
        shares = {
            "left": left / self.width,
            "width": (area.right - area.left) / self.width,
            "top": y / self.height,
            "height": (area.bottom - area.top) / self.height,
        }
        place = ";".join(f"{name}:{share:.2%}" for name, share in shares.items())
        classes = ["kp-tip"]
        if left > self.width - 440 and left + area.right - area.left > 440:
            classes.append("kp-right")
        if y > self.height / 2:
            classes.append("kp-low")
        opening = f'<span class="{" ".join(classes)}" style="position:absolute;{place}" title="{escape(tooltip)}">'
        return f'{opening}<i title=""></i></span>'


def _marks(band: Band) -> Iterator[str]:
    for (left, right, top, bottom), style, *_ in band.bars:
        yield html.tag(
            "rect", x=left, y=top, width=right - left, height=bottom - top, fill=style.fill, data_state=style.label
        )
    yield from map(_rule, band.rules)
    yield from map(_text, band.texts)


def _rule(rule: Rule) -> str:
    left, right, top, bottom = rule.area
    return html.tag("line", x1=left, x2=right, y1=top, y2=bottom, stroke=charts.TEXT_COLOUR, stroke_dasharray="4 3")


def _text(text: Text) -> str:
    return html.tag(
        "text",
        html.escape(text.words),
        x=text.x,
        y=text.y + 0.35 * TEXT_SIZE,
        fill=text.colour,
        text_anchor=text.anchor,
        font_weight="bold" if text.style == "bold" else None,
        opacity=0.7 if text.style == "muted" else None,
    )

"""Drive the explorer through its own widgets, with no browser."""

import html
import re
from xml.etree import ElementTree

import ipywidgets as ui

import kubeplace as kp
from kubeplace.widgets.canvas import Canvas, Markup
from kubeplace.widgets.overview import Turns


def text_of(markup):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", markup, flags=re.DOTALL))


class User:
    def __init__(self, cluster, pod=None, overview=False, **options):
        """With no pod, the user goes on to the graph, unless `overview` is set."""
        self.explorer = kp.explore(cluster, pod, **options)
        (self.canvas,) = self.widgets(Canvas)
        if not pod and not overview:
            self.press("Graph ▸")

    @property
    def cluster(self):
        return self.explorer.cluster

    def widgets(self, kind, within=None):
        within = within or self.explorer
        found = [within] if isinstance(within, kind) else []
        return found + [each for child in getattr(within, "children", ()) for each in self.widgets(kind, child)]

    def boxes(self, text):
        """The taint's checkbox, then the toleration's."""
        return [box for box in self.widgets(ui.Checkbox) if box.description == text]

    def press(self, words):
        next(button for button in self.widgets(ui.Button) if button.description == words).click()

    def search(self, words):
        self.widgets(ui.Text)[0].value = words

    def sheet(self, mark):
        return next(sheet for sheet in self.widgets(Markup) if mark in sheet.markup)

    def submit(self, form, **values):
        """A ``_`` in the name of a field is a space."""
        values = {name.replace("_", " "): value for name, value in values.items()}
        self.sheet(f'data-form="{form}"')._handle_custom_msg({"form": form, "values": values}, [])

    def click(self, act):
        self.sheet(f'data-act="{html.escape(act)}"')._handle_custom_msg({"act": act}, [])

    def send(self, act):
        self.canvas._handle_custom_msg({"act": act}, [])

    def wait(self):
        """Do as the page does, until all has filled in. Returns the number of turns."""
        (turns,), count = self.widgets(Turns), 0
        while turns.turn:
            turns._handle_custom_msg({"turn": turns.turn}, [])
            count += 1
        return count

    def drawn(self, attribute):
        elements = ElementTree.fromstring(self.canvas.svg).iter()
        return [element.get(attribute) for element in elements if element.get(attribute)]

    def acts(self, verb):
        return [act.removeprefix(f"{verb} ") for act in self.drawn("data-act") if act.startswith(f"{verb} ")]

    def selected(self):
        """The pod of the row that is drawn as selected."""
        (row,) = ElementTree.fromstring(self.canvas.svg).iterfind(".//*[@aria-pressed='true']")
        return row.get("data-act").removeprefix("pod ")

    def headline(self):
        return self.drawn("aria-label")[0]

    def reads(self):
        """All the text round the picture."""
        sheets = (sheet.markup for sheet in self.widgets(Markup) if not sheet.markup.startswith("<svg"))
        return " ".join(text_of(" ".join([*sheets, *(each.value for each in self.widgets(ui.HTML))])).split())

    def beside(self, form):
        """The text between a form and the next."""
        after = self.sheet(f'data-form="{form}"').markup.partition(f'data-form="{form}"')[2]
        return text_of(after.partition("</form>")[2].partition("<form")[0])

    def code(self):
        """The Python and the kubectl of *Show code*."""
        (toggle,) = self.widgets(ui.ToggleButton)
        toggle.value = True
        blocks = re.findall(r"<pre[^>]*>(.*?)</pre>", self.sheet("kp-code").markup, re.DOTALL)
        toggle.value = False
        return list(map(html.unescape, blocks))

"""The controls that take a pasted manifest and an uploaded snapshot."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from kubeplace.errors import InputError
from kubeplace.widgets import own_input
from kubeplace.widgets.own_input import MAX_FILES, MAX_PASTE, MAX_UPLOAD, MEBIBYTE, File
from kubeplace.widgets.what_if import WhatIf

PASTE, UPLOAD = "paste", "upload"  # the places of their messages

_STATIC = Path(__file__).parent / "static"


class Intake(anywidget.AnyWidget):
    """The script draws the controls once, so that no error loses what was typed.

    Jupyter closes its websocket on a message of over 10 MiB. So a file comes in parts, each of which is acknowledged.
    `paste` gets a text and a namespace. `upload` gets a function that reads the files, or raises InputError.
    """

    _esm = (_STATIC / "intake.js").read_text(encoding="utf-8")
    _css = (_STATIC / "intake.css").read_text(encoding="utf-8")

    limits = traitlets.Dict().tag(sync=True)  # the page checks them too, so as not to send what would be refused
    messages = traitlets.Dict().tag(sync=True)  # markup, by place

    def __init__(self, paste: Callable[[str, str], object], upload: Callable[[Callable[[], WhatIf]], object]) -> None:
        limits = {
            "part": MEBIBYTE,
            "paste": [MAX_PASTE, own_input.PASTE_TOO_LARGE],
            "upload": [MAX_UPLOAD, own_input.UPLOAD_TOO_LARGE],
            "files": [MAX_FILES, own_input.TOO_MANY_FILES],
        }
        super().__init__(limits=limits)
        self._paste, self._upload = paste, upload
        self._upload_id: object = None
        self._files: list[File] = []
        self.add_class("kp-drawer")
        self.on_msg(self._received)

    def show(self, is_open: bool, messages: dict[str, str]) -> None:
        self.layout.display, self.messages = None if is_open else "none", messages

    def _received(self, _widget: Any, message: Any, buffers: Any) -> None:
        goes_on = False
        try:
            if PASTE in message:
                self._paste(bytes(buffers[0]).decode(errors="replace"), str(message["namespace"]).strip())
            else:
                goes_on = self._take_part(message, buffers[0])
        finally:
            self.send({"answers": message["request"], "goes_on": goes_on})

    def _take_part(self, message: Any, data: memoryview) -> bool:
        """Returns whether more parts are awaited."""
        if (message["file"], message["offset"]) == (0, 0):
            self._upload_id, self._files = message[UPLOAD], []
        if message["offset"] == 0:
            self._files.append(File(str(message["name"])))
        problem = self._problem_with(message, len(data))
        if not problem:
            self._files[-1].write(data)
            if not message["last"]:
                return True
        files, self._files, self._upload_id = self._files, [], None
        self._upload(partial(_read, files, problem))
        return False

    def _problem_with(self, message: Any, size: int) -> str:
        expected = self._upload_id, len(self._files) - 1, self._files[-1].tell() if self._files else None
        if (message[UPLOAD], message["file"], message["offset"]) != expected:
            return "A part of the upload went missing. Choose the file again."
        if len(self._files) > MAX_FILES:
            return own_input.TOO_MANY_FILES
        return own_input.UPLOAD_TOO_LARGE if sum(file.tell() for file in self._files) + size > MAX_UPLOAD else ""


def _read(files: list[File], problem: str) -> WhatIf:
    if problem:
        raise InputError(problem)
    return own_input.uploaded(files)

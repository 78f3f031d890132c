"""Handle kubectl and Helm output that is not an object: skip warnings and logs, and explain wrong kinds of file."""

import re
from collections.abc import Iterator

import numpy as np

from kubeplace.core.io.files.missing_lists import Pages, refusal_note
from kubeplace.core.model import Note, NoteKind, counted
from kubeplace.errors import InputError

# Each pattern is for the start of a line, where a manifest has only keys such as apiVersion.
_HARMLESS = re.compile(
    r"(Warning|WARNING|Pulled|Digest): |[IWE]\d{4} \d\d:\d\d:\d\d|[a-z_]+\.go:\d+: "
    r"|No resources found|Cluster info dumped to|Release \"[^\"]*\" (has been upgraded|does not exist)"
    r"|Hang tight while|\.\.\.Successfully got an update|Update Complete\.|Getting updates for unmanaged"
    r"|Saving \d+ charts|Downloading \S+ from repo|Deleting outdated charts"
)
_PROMPT = re.compile(
    r"(\[?[\w.-]+@[\w.-]+[^$#%]{0,200}[$#%]|[$%]|PS [A-Z]:[^>]*>)\s*($|(kubectl|oc|helm|kustomize|k|cat) )"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ERROR = re.compile(r"Error from server|(error|Error): |Unable to connect to the server|The connection to the server")
_LOGS = re.compile(r"==== START logs for container ")
_END_OF_LOGS = re.compile(r"==== END logs for container \S+ of pod \S+ ====\s*$")  # a log need not end its last line
_RELEASE = re.compile(r"NAME: \S+\s*$")
_AFTER_RELEASE_NOTES = re.compile(r"# Source: |apiVersion: |\{\s*$|NAME: \S+\s*$")
_POSSIBLE_MESSAGE = re.compile(r"\n(?:[A-Z=$%.\x1b]|error: |[a-z_]+\.go:|\[?\w[\w.-]*@)")
_MAX_LINE_LENGTH = 2**12


class ToolOutput:
    """Filters one file. Dropped lines become blank lines, so that line numbers stay correct."""

    def __init__(self, file: str, notes: list[Note], pages: Pages) -> None:
        self.namespace: str | None = None  # of the release, if Helm's preamble names it
        self._file, self._notes, self._pages = file, notes, pages
        self._inside: str | None = None  # "logs", "release" or "release notes"
        self._is_release = False
        self._lines = self._logs = 0

    def removed(self, blocks: Iterator[str]) -> Iterator[str]:
        unfinished, is_mid_line = "", False
        for block in blocks:
            text = (unfinished + block).replace("\n\ufeff", "\n")  # each appended file may have a byte order mark
            end = text.rfind("\n") + 1
            if len(text) - end > 2 * _MAX_LINE_LENGTH:  # compact JSON is one line, of any length
                end = len(text) - _MAX_LINE_LENGTH
            text, unfinished = text[:end], text[end:]
            if text:
                yield self._cleaned(text, is_mid_line)
                is_mid_line = not text.endswith("\n")
        yield self._cleaned(unfinished, is_mid_line)
        self._finish()

    def _cleaned(self, text: str, is_mid_line: bool) -> str:
        if not self._inside and not _may_hold_messages(text):
            return text
        lines = text.split("\n")
        for i, line in enumerate(lines):
            is_new = i > 0 or not is_mid_line
            if line and (self._inside or (is_new and line[0] != " ")) and self._is_message(_COLOUR.sub("", line)):
                lines[i] = ""
        return "\n".join(lines)

    def _is_message(self, line: str) -> bool:
        if self._inside == "logs":
            if "==== END" in line and _END_OF_LOGS.search(line):
                self._inside = None
            return True
        if self._inside == "release notes" and _AFTER_RELEASE_NOTES.match(line):
            self._inside = None
            return self._is_message(line)
        if _LOGS.match(line):
            self._inside = "logs"
            self._logs += 1
            return True
        if not self._inside and _ERROR.match(line):
            self._note_error(line)
            return True
        is_message = self._is_release_info(line) or bool(_HARMLESS.match(line) or _PROMPT.match(line))
        self._lines += is_message
        return is_message

    def _is_release_info(self, line: str) -> bool:
        """``helm install --dry-run`` describes the release above the manifests, and prints its notes below them."""
        if _RELEASE.match(line):
            self._inside, self._is_release = "release", True
        elif self._inside == "release" and line.startswith("NAMESPACE: "):
            self.namespace = line.removeprefix("NAMESPACE: ").strip()
        elif self._inside == "release" and line.startswith(("---", "apiVersion: ", "{")):
            self._inside = None
        elif self._is_release and line.rstrip() in ("HOOKS:", "MANIFEST:", "NOTES:"):
            self._inside = "release notes" if line.startswith("NOTES") else None
            return True
        return self._inside is not None

    def _note_error(self, line: str) -> None:
        text = f"{self._file} holds an error of the command that wrote it, so objects may be missing. Run it again."
        note = refusal_note(line, self._file) or Note(text, NoteKind.NOT_CHECKED)
        if note not in self._notes[-100:]:
            self._notes.append(note)

    def _finish(self) -> None:
        if self._inside == "logs":
            hint = "Run kubectl cluster-info dump --all-namespaces again, or take a snapshot with kubeplace snapshot."
            problem = "is a cluster-info dump that is cut short, in a container's logs."
            raise InputError(f"{problem} {hint}", file=self._file)
        if self._logs:
            self._pages.dumps.add(self._file)
            self._notes.append(Note(f"{self._file}: skipped the logs of {counted(self._logs, 'container')}."))
        if self._lines:
            lines = counted(self._lines, "line")
            self._notes.append(Note(f"{self._file}: skipped {lines} of kubectl's or Helm's messages."))


def _may_hold_messages(text: str) -> bool:
    """A fast precheck. No line of a long JSON list starts with a letter, and NumPy sees that faster than a regex."""
    text = f"\n{text}"
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    starts_with_a_word = (data[:-1] == ord("\n")) & (data[1:] != ord(" ")) & (data[1:] < ord("{"))
    return bool(starts_with_a_word.any() and _POSSIBLE_MESSAGE.search(text))


WORKBOOK = (
    "is a workbook or another office document. For a table of nodes or pods, save it as CSV or pass"
    " pandas.read_excel(...) of it to kp.from_frames. For a snapshot, run kubeplace snapshot."
)
CUT_SHORT = "Run the command that wrote it again, or take a snapshot with kubeplace snapshot."

_GET = "Run kubectl get nodes,pods -A -o json, or kubeplace snapshot."
_BY_TEXT = {
    r"Name: +\S+\n(Namespace|Roles|Labels|Selector|Priority|CreationTimestamp|IsDefaultClass|Value): ": (
        f"is the output of kubectl describe, which leaves out much that the scheduler reads. {_GET}"
    ),
    r"(NAMESPACE|NAME|LAST SEEN) +[A-Z]": "is kubectl's table. Add -o json or -o yaml to the command.",
    r"(?i:[^:{#\n]*[,;\t|][^:{#\n]*\b(cpu|memory)\b[^:{#\n]*\n)": "is a table, which kp.from_frames reads.",
    r"(?i:<!doctype html|<html)": "is a web page. Download the raw file.",
}
_BY_SIGNATURE = {
    b"\xd0\xcf\x11\xe0": WORKBOOK,
    b"7z\xbc\xaf": "is a 7-Zip archive. Unpack it, and give the folder.",
    b"Rar!\x1a": "is a RAR archive. Unpack it, and give the folder.",
    b"%PDF-": f"is a PDF document. {_GET}",
    b"\x89PNG": f"is a picture. {_GET}",
    b"\xff\xd8\xff": f"is a picture. {_GET}",
    b"PAR1": "is a Parquet table. Pass pandas.read_parquet(...) of it to kp.from_frames.",
}


def refuse_known_text(head: str, file: str) -> None:
    start = head.lstrip()[:1000]
    for pattern, problem in _BY_TEXT.items():
        if re.match(pattern, start):
            raise InputError(problem, file=file)


def refuse_known_bytes(head: bytes, file: str) -> None:
    for signature, problem in _BY_SIGNATURE.items():
        if head.startswith(signature):
            raise InputError(problem, file=file)

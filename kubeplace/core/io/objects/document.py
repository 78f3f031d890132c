"""A validated object and where it came from."""

from typing import NamedTuple

from kubeplace.core.io.files.origin import NOWHERE, Origin
from kubeplace.core.model import Obj, Path, is_stored, reference_to
from kubeplace.core.schema import format_path
from kubeplace.errors import InputError


class Document(NamedTuple):
    obj: Obj
    origin: Origin = NOWHERE
    saved_digest: str | None = None  # the key of its digest annotation, if it is unchanged since kubeplace saved it
    replicas: int | None = None  # an id shared by the pods that differ only in name, uid, time, node and status

    @property
    def admitted(self) -> bool:
        return self.saved_digest is not None or is_stored(self.obj)

    def error(self, path: Path, problem: str, line: int | None = None) -> InputError:
        line = line or self.origin.line(*path)
        return InputError(
            f"{problem} (in {reference_to(self.obj)})",
            file=self.origin.file,
            line=line,
            field=format_path(path) or None,
        )

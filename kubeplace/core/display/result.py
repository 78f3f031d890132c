"""The base class of every result that is not a DataFrame."""

import json
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from kubeplace.core.display.document import Document
from kubeplace.core.model import FITS, verdict_of


class Result(ABC):
    """A result is truthy only if it is `ok`, so a test can say ``assert result, result``.

    Attributes
    ----------
    problems : list of str
        What is sure to go wrong.
    unchecked : list of str
        What could not be judged, and may yet go wrong.
    """

    problems: list[str]
    unchecked: list[str]
    _exported: ClassVar[tuple[str, ...]] = ()  # the other attributes that `to_dict` gives

    @property
    def verdict(self) -> str:
        """``"stuck"`` with any `problems`, else ``"not_checked"`` with anything `unchecked`, else ``"fits"``.

        `explain` and `schedule` say ``"preempts"`` where there is no problem, but a pod takes another's place.
        """
        return verdict_of(self.problems, self.unchecked, self._preempts())

    @property
    def ok(self) -> bool:
        """Whether the `verdict` is ``"fits"``."""
        return self.verdict == FITS

    def to_dict(self) -> dict[str, Any]:
        """The result as data that `json` can write, with each table as a list of rows.

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.schedule(kp.example()).to_dict()["verdict"]
        'stuck'
        """
        return {
            name: plain(getattr(self, name)) for name in ("verdict", "ok", "problems", "unchecked", *self._exported)
        }

    def to_markdown(self) -> str:
        """The result as a comment for a pull request.

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.capacity(kp.example("nearly-full"), {"cpu": 9}).to_markdown().startswith("### kubeplace: 9-cpu: 0 more")
        True
        """
        return self._document().markdown()

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self._document().text()

    def _repr_html_(self) -> str:
        return self._document().html()

    def _preempts(self) -> bool:
        return False

    @abstractmethod
    def _document(self) -> Document: ...


def plain(value: Any) -> Any:
    """Convert a value to data that `json` can write. A number that is not finite becomes None."""
    if isinstance(value, Result):
        return value.to_dict()
    if hasattr(value, "to_json"):
        return json.loads((value.reset_index() if value.index.name else value).to_json(orient="records"))
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value

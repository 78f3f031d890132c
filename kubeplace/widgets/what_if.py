"""A cluster and the edits made to it in the explorer, with the code that reproduces them."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from kubeplace.core.cluster import Cluster, Edit, edited, store_of
from kubeplace.core.model import Store
from kubeplace.errors import InputError


class Revision(NamedTuple):
    """What one click did."""

    cluster: Cluster  # afterwards
    python: str  # statements that apply it to a variable called `cluster`
    kubectl: str
    toggle: tuple[Hashable, Edit] | None = None  # the checkbox that did it, and its edit

    @classmethod
    def of_edit(cls, before: Cluster, edit: Edit, switch: Hashable | None = None) -> "Revision":
        after = edited(before, edit)
        toggle = None if switch is None else (switch, edit)
        return cls(after, f"cluster = cluster.{edit.python()}", edit.kubectl(store_of(before)), toggle)

    @classmethod
    def of_placing(cls, after: Cluster, config: object) -> "Revision":
        return cls(after, _scheduling(config), "# the scheduler places Pending pods by itself")

    @classmethod
    def of_fix(cls, after: Cluster, python: str, command: str, config: object) -> "Revision":
        """A fix's code may call `schedule`. The fix does not know the explorer's `config`, so it is added here."""
        lines = (_scheduling(config) if line == _scheduling(None) else line for line in python.splitlines())
        return cls(after, "\n".join(lines), command)


def _scheduling(config: object) -> str:
    return with_config("cluster = kp.schedule(cluster", config)


def with_config(start: str, config: object) -> str:
    """Ends a call of `schedule` or `simulate` with the explorer's `config`, and takes the result's cluster."""
    if config is None:
        return f"{start}).cluster"
    if isinstance(config, str | os.PathLike | dict):
        written = config if isinstance(config, dict) else os.fspath(config)
        return f"{start}, config={written!r}).cluster"
    return f"{start}, config=config).cluster  # the config that you gave kp.explore"


@dataclass(frozen=True)
class WhatIf:
    base: Cluster
    revisions: tuple[Revision, ...] = ()
    loading: str = ""  # the statement that loads `base`, if the user uploaded it

    @property
    def cluster(self) -> Cluster:
        return self.revisions[-1].cluster if self.revisions else self.base

    @property
    def stores(self) -> list[Store]:
        """The state at the start and after each revision."""
        return [store_of(self.base), *(store_of(revision.cluster) for revision in self.revisions)]

    def then(self, revision: Revision) -> "WhatIf":
        return replace(self, revisions=(*self.revisions, revision))

    def edited(self, edit: Edit, switch: Hashable | None = None) -> "WhatIf":
        return self.then(Revision.of_edit(self.cluster, edit, switch))

    def without(self, switch: Hashable) -> "WhatIf | None":
        """The state without this checkbox's last toggle. None if it has none, or if later edits may depend on it."""
        later: list[tuple[Hashable, Edit]] = []
        for revision in reversed(self.revisions):
            if revision.toggle is None:
                break
            if revision.toggle[0] == switch:
                return replace(self, revisions=self.revisions[: -len(later) - 1])._toggled(later)
            later.insert(0, revision.toggle)
        return None

    def _toggled(self, toggles: list[tuple[Hashable, Edit]]) -> "WhatIf | None":
        result = self
        try:
            for switch, edit in toggles:
                result = result.edited(edit, switch)
        except InputError:
            return None
        return result

    def python(self) -> str:
        return "\n".join(filter(None, [self.loading, *(revision.python for revision in self.revisions)]))

    def kubectl(self) -> str:
        return "\n".join(revision.kubectl for revision in self.revisions)

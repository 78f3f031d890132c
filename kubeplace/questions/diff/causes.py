"""Find, for each newly stuck workload, the fewest changes whose reversal frees it.

The search starts from a set of changes that frees the workload, and drops half of it, then a quarter, and so on, while
the rest still does. So whatever it returns has been tried, even if it stops early. It drops whole groups first.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from kubeplace.core import workloads
from kubeplace.questions.diff.changes import ADDED, REMOVED, REPLACED, Change
from kubeplace.questions.diff.trials import PREREQUISITES, Trials

MAX_OPTIONS = 3


@dataclass
class Finding:
    workload: str
    pods: int  # how many more are stuck than before
    options: list[list[Change]] = field(default_factory=list)  # reverting all the changes of any one frees it
    alike: list[Change] = field(default_factory=list)  # the first option, with its groups if others of them may do
    doubt: str = ""  # what was not checked in the trial of the first option
    never_fitted: bool = False  # it is new, and would have been stuck in the earlier cluster too
    has_more: bool = False  # whether yet other changes would free it
    may_have_more: bool = False  # the search stopped before it could tell
    is_complete: bool = True  # False if the search stopped early


def findings_of(trials: Trials, changes: list[Change]) -> list[Finding]:
    """Each step is done for all workloads before the next, so that all have an answer if the search stops early."""
    ordered = sorted(changes, key=lambda change: (_is_unlikely(change), change.is_of_pods))
    searches = [_Search(trials, Finding(name, pods), ordered) for name, pods in trials.newly_stuck.items()]
    for step in (_Search.start, _Search.narrow_to_groups, _Search.narrow, _Search.find_others):
        for search in searches:
            step(search)
    for finding in (search.finding for search in searches if search.finding.options):
        first, *others = finding.options
        shared = {change.group for change in first}
        if finding.is_complete and not finding.may_have_more:
            shared &= {change.group for option in others for change in option}
        finding.alike = list(dict.fromkeys([*first, *(change for change in ordered if change.group in shared)]))
    return sorted((search.finding for search in searches), key=lambda each: (each.never_fitted, -each.pods))


def _is_unlikely(change: Change) -> bool:
    """Whether reverting it usually takes room away, and so may hide that another reversal works."""
    if change.kind == "Node":
        return change.kind_of_change in (ADDED, REPLACED)
    if change.kind_of_change == REMOVED:
        return change.is_of_pods or workloads.is_workload(change.old or {})
    if change.kind_of_change == ADDED:
        return change.kind in PREREQUISITES and not (change.new or {}).get("globalDefault")
    counts = (each for each in change.fields if each.name in ("replicas", "parallelism", "pods"))
    return any((each.before or 0) > (each.after or 0) for each in counts)


class _Search:
    def __init__(self, trials: Trials, finding: Finding, changes: list[Change]) -> None:
        self._trials, self.finding = trials, finding
        self._addition = next((c for c in changes if c.object == finding.workload and c.kind_of_change == ADDED), None)
        self._candidates = [change for change in changes if change is not self._addition]
        self._found: frozenset[Change] | None = None

    def start(self) -> None:
        if self._addition and not self._trials.fitted_before(self._addition):
            self.finding.options, self.finding.never_fitted = [[self._addition]], True
        else:
            self._found = next(filter(self._frees, self._starts(self._candidates)), None)

    def narrow_to_groups(self) -> None:
        if self._found:
            # Workloads often share a cause, so another's search may have left a smaller set.
            tried = (each for each, freed in self._trials.freed.items() if self.finding.workload in freed)
            smallest = min((each for each in tried if each and self._addition not in each), key=len)
            self._found = self._shrunk(smallest, self._groups(smallest))

    def narrow(self) -> None:
        if self._found:
            self._add_option(self._found)
            self.finding.doubt = self._trials.freed[frozenset(self.finding.options[0])][self.finding.workload]

    def find_others(self) -> None:
        """Look for options that share no change with those found. A group gives two at most, so that others show."""
        finding, was_complete = self.finding, self.finding.is_complete
        if not (self._found and was_complete):
            return
        while len(finding.options) < MAX_OPTIONS:
            uses = Counter(group for option in finding.options for group in {change.group for change in option})
            if not (found := self._another({group for group, count in uses.items() if count > 1})):
                break
            self._add_option(self._shrunk(found, self._groups(found)))
            if not finding.is_complete:
                finding.options.pop()
                finding.has_more = True
                break
        finding.has_more = finding.has_more or bool(self._another(()))
        finding.may_have_more = not (finding.is_complete or finding.has_more)
        finding.is_complete = was_complete
        finding.options.sort(key=lambda option: (len(option), option[0].object != finding.workload))

    def _another(self, skipped_groups: Container[object]) -> frozenset[Change] | None:
        used = {change for option in self.finding.options for change in option}
        rest = [change for change in self._candidates if change not in used and change.group not in skipped_groups]
        return next(filter(self._frees, self._starts(rest, by_kind=False)), None)

    def _add_option(self, found: frozenset[Change]) -> None:
        found = self._shrunk(found, [[change] for group in self._groups(found) for change in group])
        self.finding.options.append([change for change in self._candidates if change in found])

    @staticmethod
    def _starts(changes: list[Change], by_kind: bool = True) -> Iterator[frozenset[Change]]:
        """One reversal can spoil another, so if all together do not help, those of one kind may."""
        yield frozenset(change for change in changes if not _is_unlikely(change))
        yield frozenset(changes)
        for kind in dict.fromkeys((change.kind, change.kind_of_change) for change in changes) if by_kind else ():
            yield frozenset(change for change in changes if (change.kind, change.kind_of_change) == kind)

    def _groups(self, changes: frozenset[Change]) -> list[list[Change]]:
        groups: dict[object, list[Change]] = {}
        for change in filter(changes.__contains__, self._candidates):
            groups.setdefault(change.group, []).append(change)
        return list(groups.values())

    def _shrunk(self, kept: frozenset[Change], parts: Sequence[list[Change]]) -> frozenset[Change]:
        """`kept` without as many of `parts` as can go. The later ones are dropped first."""
        if self._frees(rest := kept.difference(*parts)):
            return rest
        if len(parts) == 1 or not self.finding.is_complete:
            return kept
        half = len(parts) // 2
        return self._shrunk(self._shrunk(kept, parts[half:]), parts[:half])

    def _frees(self, changes: frozenset[Change]) -> bool:
        if changes and self._trials.is_exhausted and changes not in self._trials.freed:
            self.finding.is_complete = False
            return False
        return bool(changes) and self._trials.frees(self.finding.workload, changes)

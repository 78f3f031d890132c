"""The words for a `Finding`, which the tables, the text and the picture share."""

from collections.abc import Iterator

from kubeplace.core.model import counted, listed
from kubeplace.questions.diff.causes import Finding
from kubeplace.questions.diff.changes import Change


def by_object(option: list[Change]) -> dict[str, str]:
    """What happened to each object."""
    texts: dict[str, list[str]] = {}
    for change in option:
        texts.setdefault(change.object, []).append(str(change))
    return {name: "; ".join(own) for name, own in texts.items()}


def described(option: list[Change]) -> list[tuple[str, str]]:
    """As `by_object`, but nodes to which the same happened are counted."""
    pools = {change.object: change.pool for change in option if change.kind == "Node"}
    alike: dict[tuple[str | None, str], list[str]] = {}
    for name, text in by_object(option).items():
        alike.setdefault((pools.get(name, name), text), []).append(name)
    return [
        (names[0] if len(names) == 1 else counted(len(names), "node") + (f" of pool {pool}" if pool else ""), text)
        for (pool, text), names in alike.items()
    ]


def _phrase(option: list[Change]) -> str:
    return listed(f"{name} ({text})" for name, text in described(option))


def why_no_cause(finding: Finding) -> str:
    if not finding.is_complete:
        return "The search reached its limit before it found a cause."
    return "No reversal that was tried frees it. The pods may only be packed differently."


def _caveats(finding: Finding) -> Iterator[str]:
    if finding.has_more:
        yield "Other reversals would free it too."
    if finding.may_have_more:
        yield "The search reached its limit, so other reversals may free it too."
    if not finding.is_complete:
        yield "The search reached its limit, so fewer changes may do."
    if finding.doubt:
        yield finding.doubt


def explanation(finding: Finding) -> str:
    if not finding.options:
        return why_no_cause(finding)
    if finding.never_fitted:
        return "It is new, and would not have fitted before either."
    first, *others = finding.options
    together = " together" if len(by_object(first)) > 1 else ""
    alternatives = (f"So does reverting {_phrase(option)}." for option in others)
    return " ".join([f"Reverting {_phrase(first)}{together} frees it.", *alternatives, *_caveats(finding)])


def cause_rows(finding: Finding) -> Iterator[tuple[str, str | None, str, int | None, int]]:
    if not finding.options:
        yield finding.workload, None, why_no_cause(finding), None, finding.pods
    for number, option in enumerate(finding.options, 1):
        texts = by_object(option)
        others = f" together with {counted(len(texts) - 1, 'other object')}" if len(texts) > 1 else ""
        proof = f"Reverting it{others} frees the workload"
        proof += f", as one of {len(finding.options)} options." if len(finding.options) > 1 else "."
        proof = explanation(finding) if finding.never_fitted else " ".join([proof, *_caveats(finding)])
        for name, text in texts.items():
            yield finding.workload, name, f"{text}. {proof}", number, finding.pods


def headline(findings: list[Finding]) -> str:
    stuck = findings[0].workload + " is" if len(findings) == 1 else f"{len(findings):,} workloads are"
    firsts = [finding.alike for finding in findings if finding.options]
    causes = described(list(dict.fromkeys(change for option in firsts for change in option)))
    if not causes:
        return f"{stuck} newly stuck, and no change was found to cause it."
    if len(findings) == 1 and findings[0].never_fitted:
        return f"{stuck} new and stuck, and would not have fitted before either."
    if len(causes) == 1:
        name, text = causes[0]
        cause = f"{'its own change' if name == findings[0].workload and len(findings) == 1 else name} ({text})"
    else:
        cause = f"changes to {listed((name for name, _ in causes), 3)}"
    share = "" if len(firsts) == len(findings) else f" {len(firsts):,} of them"
    has_others = any(not {*finding.alike}.issuperset(option) for finding in findings for option in finding.options)
    return f"{stuck} newly stuck,{share} because of {cause}{', among others' * has_others}."

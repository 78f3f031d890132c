"""Say where a pod can go, and why it cannot go elsewhere.

If the last argument is not a file, it names the pod: NAMESPACE/NAME, or a workload as
deployment/NAMESPACE/NAME. Without one, each workload with a Pending pod is explained.

exit codes:
  0  each pod fits a node, or none is Pending
  1  a pod fits no node, or only by preemption, or the Pending pods do not all fit together
  2  bad input
  3  none is stuck, but something that may stop a pod was not checked
"""

import argparse
import os
from contextlib import suppress
from typing import Any

from kubeplace.cli import common
from kubeplace.core.cluster import find_pod, store_of, with_instance_types
from kubeplace.core.io import read_config
from kubeplace.core.model import EXIT_CODES, Store
from kubeplace.core.scheduler import Scheduler
from kubeplace.errors import InputError
from kubeplace.questions.pending import Explanation, Placement, explain, explanation_of, outcome_of, text_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] FILE... [POD]"
    common.add_files(parser)
    parser.add_argument("--pod", help="the pod, if a file has the same name")
    common.add_config(parser)
    common.add_instance_types(parser)
    parser.add_argument("--all-nodes", action="store_true", help="list every node, not just the nearest to fitting")
    parser.add_argument("--fixes", action="store_true", help="add changes that get the pod placed, each tried first")
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    *files, last = arguments.files
    named = arguments.pod or (last if files and not _is_file(last) else None)
    cluster = common.load_cluster(arguments, files if named and not arguments.pod else arguments.files)
    cluster = with_instance_types(cluster, arguments.instance_types)
    store = store_of(cluster)
    waiting = {pod.cls.owner or pod.key: pod for pod in reversed(store.pods.values()) if pod.waiting}
    name = named and _full_name(store, named, arguments.namespace)
    if name:
        answers, placement = [explain(cluster, name, arguments.config)], None
    else:
        scheduler, outcome = Scheduler(store, read_config(arguments.config)), outcome_of(cluster, arguments.config)
        answers = [explanation_of(scheduler, pod, outcome) for pod in sorted(waiting.values(), key=lambda pod: pod.key)]
        placement = Placement(cluster, outcome)
    if arguments.json:
        documents = [_as_json(answer, arguments.fixes) | {"cluster_notes": cluster.notes} for answer in answers]
        common.show_json(documents[0] if named else documents)
    else:
        limit = None if arguments.all_nodes else 8 if len(answers) == 1 else 2
        texts = [text_of(answer, limit) for answer in answers] or ["No pod is Pending."]
        for i, answer in enumerate(answers):
            if arguments.fixes and (answer.problems or not answer.feasible):
                texts[i] += f"\n\nFixes:\n{answer.fixes!r}"
        if placement is not None and not placement.ok:
            texts.append(f"With all Pending pods together: {placement.summary}")
        already_shown = {note for answer in answers for note in answer.notes}
        others = dict.fromkeys([*cluster.notes, *(() if placement is None else placement.unchecked)])
        notes = "\n".join(f"Note: {note}" for note in others if note not in already_shown)
        common.show(f"\n\n{'-' * 80}\n\n".join(filter(None, [*texts, notes])))
    return EXIT_CODES[(answers[0] if placement is None else placement).verdict]


def _full_name(store: Store, name: str, namespace: str | None) -> str:
    """As with kubectl, ``-n ml train`` and ``-n ml deployment/api`` name objects of that namespace."""
    if namespace and "/" not in name:
        return f"{namespace}/{name}"
    if namespace and name.count("/") == 1:
        with suppress(InputError):  # or else it is NAMESPACE/NAME
            find_pod(store, within := name.replace("/", f"/{namespace}/"))
            return within
    return name


def _is_file(word: str) -> bool:
    """A missing file should be reported as one, not as a missing pod."""
    return word == "-" or os.path.exists(word) or word.endswith((".yaml", ".yml", ".json", ".gz"))


def _as_json(answer: Explanation, with_fixes: bool) -> dict[str, Any]:
    if not with_fixes:
        return answer.to_dict()
    fields = ("summary", "command", "side_effects", "frees", "leaves", "destroys")
    return answer.to_dict() | {"fixes": [{name: getattr(fix, name) for name in fields} for fix in answer.fixes]}

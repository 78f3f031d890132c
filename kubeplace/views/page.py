"""A cluster's Pending pods as one HTML page that needs no script and no network."""

from kubeplace.analysis.explain import Diagnosis
from kubeplace.analysis.grouping import PodGroup, group_id, roster
from kubeplace.analysis.headline import sentence
from kubeplace.model.words import counted
from kubeplace.scheduler.scheduler import Scheduler
from kubeplace.views import html
from kubeplace.views.detail import detail
from kubeplace.views.picture import scene_of_one
from kubeplace.views.svg import escape, tag

_MOST_PICTURES = 100
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Pending pods</title>
<style>
body{font:14px/1.45 system-ui,sans-serif;color:#212121;background:#fff;max-width:960px;margin:24px auto;padding:0 16px}
section{border-top:2px solid #ddd;margin-top:28px;padding-top:8px}
svg{max-width:100%;height:auto}
#index{border-collapse:collapse;width:100%}
#index td,#index th{text-align:left;vertical-align:top;padding:5px 14px 5px 0;border-top:1px solid #ddd}
#index td:last-child{overflow-wrap:anywhere}
</style>"""


def page(scheduler: Scheduler) -> str:
    store = scheduler.store
    waiting = [pod for pod in store.pods.values() if pod.waiting]
    stuck = {group_id(pod, singly=False) for pod in waiting}
    groups = [group for id in roster(store, singly=False) if id in stuck and (group := PodGroup.of(store, id))]
    lines, sections = [], []
    for i, group in enumerate(groups):
        diagnosis, name = Diagnosis(scheduler, group.sample), escape(group.label)
        if i < _MOST_PICTURES:
            name = tag("a", name, href=f"#pod-{i}")
            parts = scene_of_one(diagnosis).svg, detail(diagnosis, diagnosis.ranking), tag("a", "Top", href="#")
            sections.append(tag("section", *parts, id=f"pod-{i}"))
        answer = escape(sentence(diagnosis).removeprefix(f"{group.sample.key}: "))
        lines.append(tag("tr", *(tag("td", cell) for cell in (name, str(sum(p.waiting for p in group.pods)), answer))))
    head = tag("tr", *(tag("th", words) for words in ("Workload", "Pending", "Why")))
    size = f"{counted(len(store.nodes), 'node')} and {counted(len(store.pods), 'pod')}"
    return "".join(
        [
            _HEAD,
            tag("h1", counted(len(waiting), "Pending pod")),
            tag("p", f"What kube-scheduler 1.34 would say of a cluster of {size}, worked out by kubeplace."),
            tag("table", head, *lines, id="index") if lines else "",
            tag("p", f"The first {_MOST_PICTURES} are drawn.") if len(lines) > len(sections) else "",
            html.notes(store.notes, most=len(store.notes)),
            *sections,
        ]
    )

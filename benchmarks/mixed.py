"""Each question on a mixed cluster of 1,000 nodes, in Python and as a command, over one schedule of its pods."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import kubeplace as kp
from benchmarks.support.measure import Options, timed
from benchmarks.support.mixed import POOL, TYPES, mixed
from kubeplace.core.model.objects import ZONE, Obj

Question = tuple[str, Callable[[], object], str]  # its name, the call, and the command if it has one
_SCENARIOS = {
    "drain": kp.at(60).drain(f"{ZONE}=z-a,{POOL}=general"),
    "zone loss": kp.at(60).fail(f"{ZONE}=z-a"),
    "upgrade": kp.at(60).replace_nodes("general", surge="10%"),
    "traffic": kp.at(60).traffic(2),
}


def run(options: Options) -> Iterator[str]:
    objects = list(mixed(max(options.size(1000), 14), options.seed))
    yardstick, placed = timed(kp.schedule, kp.load(objects))
    cluster = placed.cluster.with_prices(TYPES)
    yield f"{len(cluster.nodes):,} nodes, {len(cluster.pods):,} pods: schedule takes {yardstick:.2f} s"
    with tempfile.TemporaryDirectory() as folder:
        for name, ask, command in _questions(cluster, objects, Path(folder)):
            seconds, _ = timed(lambda question: str(question()), ask)
            line = f"{name}: {seconds:.2f} s, {seconds / yardstick:.1f} schedules"
            yield (
                f"{line}; the command, with its load, {timed(_command, command, folder)[0]:.1f} s" if command else line
            )


def _questions(cluster: kp.Cluster, objects: list[Obj], folder: Path) -> Iterator[Question]:
    chart = [obj for obj in objects if obj["kind"] == "Deployment"][:30]
    chart = json.loads(json.dumps(chart).replace('"image": "app"', '"image": "app:2"'))
    later = cluster.cordon(f"{ZONE}=z-a").scale("deployment/team-0/app-0", 500)
    cluster.save(folder / "in.json")
    later.save(folder / "later.json")
    (folder / "chart.json").write_text(json.dumps(chart))
    yield "pending", lambda: kp.pending(later), "pending later.json"
    yield "check", lambda: kp.check(cluster, chart), "check in.json chart.json"
    yield "diff", lambda: kp.diff(cluster, later), "diff in.json later.json"
    yield "cost", lambda: kp.cost(cluster), "cost in.json"
    yield "anonymize", cluster.anonymize, "snapshot in.json --anonymize -o out.json"
    yield "kubectl get pods", lambda: kp.kubectl(cluster, "kubectl get pods -A"), ""
    for name, action in _SCENARIOS.items():
        (folder / "run.json").write_text(json.dumps({"until": "1h", "actions": [dict(action)]}))
        simulate = partial(kp.simulate, cluster, action, until="1h")
        yield name, simulate, "simulate in.json run.json"
        yield f"{name} with Karpenter", partial(simulate, autoscaler=kp.Karpenter(TYPES)), ""
    yield "review", lambda: kp.review(cluster), "review in.json"


def _command(arguments: str, folder: str) -> None:
    done = subprocess.run([sys.executable, "-m", "kubeplace", *arguments.split()], cwd=folder, capture_output=True)
    if done.returncode not in (0, 1, 3) or b"Traceback" in done.stderr:
        raise RuntimeError(done.stderr.decode())

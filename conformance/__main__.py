"""Ask the real kube-scheduler about fresh random scenarios, and count how often kubeplace says the same.

A full run on 1.34 also carries out some of kubeplace's fixes on real Kubernetes.
1.35 and 1.36 are not on conda-forge, so their recordings can only be replayed.
Exits with 0 if every answer agrees, 1 if not, and 2 if Kubernetes cannot be had.
"""

import argparse
import gzip
import json
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path

from conformance import fixes
from conformance.binaries import RELEASES, VERSION, Unavailable
from conformance.generate.scenarios import THEMES, scenario
from conformance.record import record
from conformance.replay import departures
from kubeplace.core.model.objects import Obj

_MAX_SHOWN = 2


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("--kubernetes", choices=RELEASES, default="1.34", help="the version to ask (default 1.34)")
    parser.add_argument("--themes", nargs="+", choices=THEMES, help="by default all, and then the fixes")
    parser.add_argument("--rounds", type=int, default=1, help="scenarios per theme (default 1)")
    parser.add_argument("--steps", type=int, default=40, help="pods per scenario (default 40)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="of the first round; else random")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the recordings")
    parser.add_argument("--replay", type=Path, nargs="+", metavar="FILE", help="check saved recordings instead")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.steps) < 1:
        parser.error("--rounds and --steps must be 1 or more")
    if unserved := set(arguments.themes or ()) - set(themes_for(arguments.kubernetes)):
        parser.error(f"Kubernetes {arguments.kubernetes} does not serve the API of the theme {min(unserved)}")

    saved = ((path.name, json.loads(gzip.decompress(path.read_bytes()))) for path in arguments.replay or ())
    agreed = asked = 0
    try:
        for name, recording in saved if arguments.replay else _fresh(arguments):
            agreed, asked = agreed + _report(name, recording), asked + len(recording["steps"])
        is_full_run = not (arguments.replay or arguments.themes) and RELEASES[arguments.kubernetes] == VERSION
        unconfirmed = fixes.main() if is_full_run else 0
    except Unavailable as error:
        print(error, file=sys.stderr)
        return 2
    release = "as recorded" if arguments.replay else RELEASES[arguments.kubernetes]
    print(f"{agreed} of {asked} answers agree with kube-scheduler {release}")
    return int(agreed < asked or unconfirmed > 0)


def themes_for(kubernetes: str) -> list[str]:
    """The theme `devices` uses resource.k8s.io/v1, which came with 1.34."""
    return [theme for theme in THEMES if theme != "devices" or kubernetes >= "1.34"]


def _fresh(arguments: argparse.Namespace) -> Iterator[tuple[str, Obj]]:
    for seed in range(arguments.seed, arguments.seed + arguments.rounds):
        for theme in arguments.themes or themes_for(arguments.kubernetes):
            name, recording = (
                f"{arguments.kubernetes}-{theme}-{seed:04}",
                record(scenario(theme, seed, arguments.steps), RELEASES[arguments.kubernetes]),
            )
            if arguments.save:
                arguments.save.mkdir(parents=True, exist_ok=True)
                (arguments.save / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(recording).encode(), mtime=0))
            yield name, recording


def _report(name: str, recording: Obj) -> int:
    """Print how a scenario went, and return the number of steps that agree."""
    steps, agreed = recording["steps"], 0
    for step, found in zip(steps, departures(recording), strict=True):
        agreed += not found
        for text in found[:_MAX_SHOWN]:
            print(f"  {name} {step['name']}, {text}")
    stuck, preempted = (sum(field in step for step in steps) for field in ("message", "preemption"))
    print(f"{name}: {agreed} of {len(steps)} agree ({stuck} fit no node, {preempted} of those preempted)", flush=True)
    return agreed


if __name__ == "__main__":
    sys.exit(main())

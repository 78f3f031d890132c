"""Time and memory to load a snapshot of 5,000 nodes and 150,000 pods, as JSON, as YAML and with lean pods."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

import kubeplace as kp
from benchmarks.support.measure import Options, in_new_process, peak_gigabytes, timed
from benchmarks.support.snapshots import running_fleet
from kubeplace.core.model.objects import Obj, deep_copy, replaced


def run(options: Options) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        as_json, as_yaml = Path(folder, "snapshot.json"), Path(folder, "snapshot.yaml")
        nodes, pods = options.size(5000), options.size(150_000)
        bare = _write_json(running_fleet(nodes, pods, options.seed, verbose=True), as_json)
        _write_yaml(running_fleet(nodes, pods, options.seed, verbose=True), as_yaml)
        yield f"json.loads of each item: {bare:.2f} s"
        yield _measured("JSON", as_json, bare)
        yield _measured("YAML", as_yaml, bare)
        bare = _write_json(running_fleet(nodes, pods, options.seed), as_json)
        yield f"json.loads of each item, with lean pods: {bare:.2f} s"
        yield _measured("lean pods", as_json, bare)
        _write_json(map(_on_one_node, running_fleet(nodes, pods, options.seed)), as_json)
        yield _measured("lean pods, all on one node", as_json, bare)


def _on_one_node(obj: Obj) -> Obj:
    return replaced(obj, "spec", "nodeName", value="crowded") if obj["kind"] == "Pod" else obj


def _write_json(items: Iterator[Obj], path: Path) -> float:
    """Write as kubectl does, and return the seconds that `json.loads` takes over the items."""
    bare = 0.0
    with path.open("w") as file:
        file.write('{\n    "apiVersion": "v1",\n    "items": [')
        for i, item in enumerate(items):
            text = json.dumps(item, indent=4, sort_keys=True).replace("\n", "\n        ")
            bare += timed(json.loads, text)[0]
            file.write(f"{',' if i else ''}\n        {text}")
        file.write('\n    ],\n    "kind": "List"\n}\n')
    return bare


def _write_yaml(items: Iterator[Obj], path: Path) -> None:
    with path.open("w") as file:
        file.write("apiVersion: v1\nitems:\n")
        for item in items:
            yaml.dump([deep_copy(item)], file, yaml.CSafeDumper)
        file.write("kind: List\n")


def _measured(name: str, path: Path, bare: float) -> str:
    seconds, gigabytes = in_new_process(_load, path)
    size = path.stat().st_size / 1e6
    return f"{name}, {size:,.0f} MB: {seconds:.2f} s ({seconds / bare:.1f} times that), peak {gigabytes:.2f} GB"


def _load(path: Path) -> tuple[float, float]:
    return timed(kp.load, path)[0], peak_gigabytes()

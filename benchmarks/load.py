"""Time and memory to load a snapshot of 5,000 nodes and 150,000 pods, from JSON and from YAML."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

import kubeplace as kp
from benchmarks.support.measure import Options, in_new_process, peak_gigabytes, timed
from benchmarks.support.snapshots import running_fleet


def run(options: Options) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        as_json, as_yaml = Path(folder, "snapshot.json"), Path(folder, "snapshot.yaml")
        bare = _write(as_json, as_yaml, options)
        yield f"json.loads of each item: {bare:.2f} s"
        for path in (as_json, as_yaml):
            seconds, gigabytes = in_new_process(_load, path)
            size, ratio = path.stat().st_size / 1e6, seconds / bare
            yield f"{path.name}, {size:,.0f} MB: {seconds:.2f} s ({ratio:.1f} times that), peak {gigabytes:.2f} GB"


def _write(as_json: Path, as_yaml: Path, options: Options) -> float:
    """Write both as kubectl does, and return the seconds that `json.loads` takes over the items."""
    bare, dumper = 0.0, getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    with as_json.open("w") as json_file, as_yaml.open("w") as yaml_file:
        json_file.write('{\n    "apiVersion": "v1",\n    "items": [')
        yaml_file.write("apiVersion: v1\nitems:\n")
        for i, item in enumerate(running_fleet(options.size(5000), options.size(150_000), options.seed, verbose=True)):
            text = json.dumps(item, indent=4, sort_keys=True).replace("\n", "\n        ")
            seconds, unshared = timed(json.loads, text)
            bare += seconds
            json_file.write(f"{',' if i else ''}\n        {text}")
            yaml.dump([unshared], yaml_file, dumper)
        json_file.write('\n    ],\n    "kind": "List"\n}\n')
        yaml_file.write("kind: List\n")
    return bare


def _load(path: Path) -> tuple[float, float]:
    return timed(kp.load, path)[0], peak_gigabytes()

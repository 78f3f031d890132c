"""Fail unless a change's pods would be created and placed. This is the gate for CI.

Only what the change makes worse counts, so pods that were Pending already do not fail it.
It does not know whether containers start.

  helm template api ./chart | kubeplace check snapshot.json - -n shop

exit codes:
  0  the change's pods would be created and placed
  1  an object would be refused, a pod would be stuck or lost, or a rollout would stall
  2  bad input
  3  no problem was found, but something that may cause one was not checked
"""

import argparse
from typing import Literal

from kubeplace.addons.cluster_autoscaler import Autoscaler, NodeGroup, spec_of
from kubeplace.addons.karpenter import Karpenter
from kubeplace.cli import common
from kubeplace.core.cluster import Cluster
from kubeplace.core.simulation import NodeAutoscaler
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.check import check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("snapshot", metavar="SNAPSHOT", help="the cluster as it is: a file, a folder or an archive")
    add("change", nargs="+", metavar="CHANGE", help="manifests or folders; - is standard input")
    common.add_load_options(parser)
    common.add_config(parser)
    add("--create-namespace", action="store_true", help="make the namespace if it does not exist, as Helm does")
    add("--server", nargs="?", const="", metavar="CONTEXT", help="dry-run the change on this context's API server")
    common.add_instance_types(parser, "those that Karpenter can launch, or that --node-groups names")
    groups = parser.add_mutually_exclusive_group()
    groups.add_argument(
        "--node-group", action="append", metavar="NAME=MAX", help="a pool that Cluster Autoscaler grows; repeatable"
    )
    groups.add_argument("--node-groups", metavar="FILE", help="Cluster Autoscaler's groups, as an eksctl ClusterConfig")
    groups.add_argument("--no-autoscaler", action="store_true", help="add no nodes, even if NodePools are loaded")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--markdown", action="store_true", help="print a comment for a pull request")


def run(arguments: argparse.Namespace) -> int:
    if [arguments.snapshot, *arguments.change].count("-") > 1:
        raise InputError("Only one of the files can be standard input.")
    cluster = common.load_cluster(arguments, [arguments.snapshot])
    options = {name: getattr(arguments, name) for name in ("namespace", "config", "create_namespace", "server")}
    result = check(cluster, *common.sources(arguments.change), autoscaler=_autoscaler(arguments, cluster), **options)
    return common.answer(arguments, result, cluster, result.to_markdown() if arguments.markdown else repr(result))


def _autoscaler(arguments: argparse.Namespace, cluster: Cluster) -> NodeAutoscaler | Literal[False] | None:
    if arguments.node_groups:
        return Autoscaler(NodeGroup.from_eksctl(arguments.node_groups, arguments.instance_types))
    if not arguments.node_group and not arguments.no_autoscaler:
        return Karpenter(arguments.instance_types) if arguments.instance_types else None
    if arguments.instance_types:
        raise InputError("is for Karpenter or for --node-groups.", field="--instance-types")
    return Autoscaler([_group(text, cluster) for text in arguments.node_group]) if arguments.node_group else False


def _group(text: str, cluster: Cluster) -> NodeGroup:
    """NAME is a pool, or a pool in one zone as `NodeGroup.from_cluster` calls it."""
    name, _, max_nodes = text.rpartition("=")
    if not name or not max_nodes.isdecimal():
        raise InputError(f"must be a pool and its maximum size, like general=20, not {text!r}.", field="--node-group")
    places = {group.name: (group.pool, group.zone) for group in map(spec_of, NodeGroup.from_cluster(cluster))}
    places |= {pool: (pool, None) for pool, _ in places.values()}
    if name not in places:
        raise InputError(f"no node is in the pool {name!r}.{suggestion(name, places)}", field="--node-group")
    return NodeGroup(places[name][0], max=int(max_nodes), zone=places[name][1])

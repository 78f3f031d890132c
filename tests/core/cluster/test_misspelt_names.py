"""A name that matches nothing gets the nearest one that does."""

import pytest
from builders import node, placed, workload

import kubeplace as kp

MEANT = {
    "web/apj": "web/api",
    "wbe/api": "web/api",
    "apj": "api",
    "web/rediss": "web/redis",
    "deployment/apj": "api",
    "deploymnt/web/api": "deployment/web/api",
    "deploymnt/api": "deployment/api",
    "statefulset/web/api": "Deployment/web/api",
}
USES = (
    kp.explain,
    kp.capacity,
    kp.explore,
    lambda cluster, name: cluster.scale(name, 2),
    lambda cluster, name: kp.simulate(cluster, kp.at(0).restart(name)),
)


@pytest.mark.parametrize(("written", "meant"), MEANT.items())
def test_a_misspelt_workload_gets_a_suggestion_that_works(written, meant):
    cluster = placed(node("n"), workload("Deployment", "api", 2, "web"), workload("StatefulSet", "redis", 2, "web"))
    for use in USES:
        with pytest.raises(kp.InputError, match=f"Did you mean '{meant}'"):
            use(cluster, written)
    assert kp.explain(cluster, meant).ok


@pytest.mark.parametrize("values", ["replicaCount: 2\nimage: {tag: '1'}", "kind: DaemonSet\nresources: {}"])
def test_helm_values_get_a_pointer_to_helm_template(tmp_path, values):
    (tmp_path / "values.yaml").write_text(values)
    with pytest.raises(kp.InputError, match="helm template"):
        kp.load(tmp_path / "values.yaml")

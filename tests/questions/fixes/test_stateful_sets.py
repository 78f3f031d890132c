"""A StatefulSet keeps its old pods until the Pending one runs, so a fix cannot count on their going."""

import kubeplace as kp


def test_each_patch_frees_the_pod_when_its_commands_are_run():
    cluster = kp.example("data-platform")
    patches = [fix for fix in kp.explain(cluster, "web/redis-6").fixes if "patch statefulset" in fix.command]
    assert patches
    for fix in patches:
        pods = kp.kubectl(cluster, fix.command).cluster.pods.set_index("pod")
        assert pods.loc[["web/redis-6"], "node"].notna().all(), fix.summary

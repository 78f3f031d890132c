import json
import pickle
from xml.etree import ElementTree

import pytest
from autoscaling import hpa, scaled_object
from builders import node, placed, pod, priority_class, workload
from node_pools import HOST, ZONE, apart, budget, spread
from snapshots import manifest, quota

import kubeplace as kp
from kubeplace.cli import main
from kubeplace.questions.review.review import steps_of

CAPACITY = "karpenter.sh/capacity-type"
API, DB = "Deployment/default/api", "StatefulSet/default/db"


def nodes(zones="aabbcc", spot="", **more):
    labels = [
        {ZONE: zone, "pool": "main", CAPACITY: "spot" if str(i) in spot else "on-demand"}
        for i, zone in enumerate(zones)
    ]
    return [node(f"n-{i}", labels=each, **more) for i, each in enumerate(labels)]


def api(replicas=3, kind="Deployment", name="api", **spec):
    return workload(kind, name, replicas, **spec)


def even(name="api", replicas=3, kind="Deployment", **spec):
    return api(replicas, kind, name, topologySpreadConstraints=spread(name, when="ScheduleAnyway"), **spec)


def crowded(on, *objects):
    """The pods were placed when the cluster had only some of its nodes."""
    return placed(*(nodes()[i] for i in on), *objects).apply(*nodes())


def found(cluster, **options):
    return [(each.kind, each.workload, each.event) for each in kp.review(cluster, **options).findings]


def second(obj, name):
    return obj | {"metadata": {"name": name}}


FINDINGS = {
    "one node": (lambda: crowded([0], api()), ("outage", API, "node"), "Prefer a spread over nodes"),
    "one zone": (lambda: crowded([0, 1], api(4)), ("outage", API, "zone"), "Prefer a spread over zones"),
    "a pinned zone": (lambda: placed(*nodes(), api(nodeSelector={ZONE: "a"})), ("outage", API, "zone"), "in place of"),
    "spot": (
        lambda: placed(*nodes(spot="024"), even(nodeSelector={CAPACITY: "spot"})),
        ("outage", API, "spot"),
        "Run on on-demand nodes",
    ),
    "majority": (lambda: crowded([0, 1, 2], api(3, "StatefulSet", "db")), ("majority", DB, "zone"), "over zones"),
    "one replica": (lambda: placed(*nodes(), api(1)), ("single_replica", API, "node"), "Run 2 replicas"),
    "one replica and an HPA": (
        lambda: placed(*nodes(), api(1), hpa("api", 1, 4)),
        ("single_replica", API, "node"),
        "Run 2 replicas",
    ),
    "below its budget": (
        lambda: placed(*nodes(), even(replicas=6), budget("api", minAvailable=5)),
        ("below_budget", API, "zone"),
        "replicas",
    ),
    "maxUnavailable 0": (
        lambda: placed(*nodes(), even(), budget("api", maxUnavailable=0)),
        ("drain", API, None),
        "maxUnavailable: 1",
    ),
    "minAvailable 100%": (
        lambda: placed(*nodes(), even(), budget("api", minAvailable="100%")),
        ("drain", API, None),
        "maxUnavailable: 1",
    ),
    "two budgets": (
        lambda: placed(*nodes(), even(), budget("api", maxUnavailable=1), second(budget("api", minAvailable=1), "all")),
        ("drain", API, None),
        "Delete the budget",
    ),
    "no node to surge on": (
        lambda: placed(*nodes("abc"), api(affinity=apart("api"))),
        ("surge", API, None),
        "maxUnavailable: 1",
    ),
    "maximum": (
        lambda: placed(*nodes(), even(cpu="2"), hpa("api", 3, 20)),
        ("maximum", API, None),
        "maxReplicas to 12",
    ),
}


class TestFindings:
    def test_a_sound_cluster_has_none(self):
        objects = even(), even("db", kind="StatefulSet"), budget("api", maxUnavailable=1), hpa("api", 3, 9)
        review = kp.review(placed(*nodes(spot="0"), *objects, workload("DaemonSet", "agent"), workload("Job", "job")))
        assert review.ok and review.findings == [] and review.blockers.empty
        assert set(review.risks["workload"]) == {API, DB}

    @pytest.mark.parametrize("case", FINDINGS)
    def test_each_is_found_and_its_fixes_remove_it(self, case):
        make, expected, words = FINDINGS[case]
        cluster = make()
        (finding,) = kp.review(cluster).findings
        assert (finding.kind, finding.workload, finding.event) == expected
        assert words in finding.fixes[0].summary
        for fix in finding.fixes:
            assert fix.command.startswith("kubectl ") and expected not in found(fix.cluster)
        names = {"kp": kp, "cluster": cluster}
        exec(finding.fixes[0].python, names)
        assert expected not in found(names["cluster"])

    def test_more_replicas_raise_the_minimum_of_an_hpa(self):
        command = kp.review(FINDINGS["one replica and an HPA"][0]()).findings[0].fixes[0].command
        assert '"minReplicas": 2' in command

    def test_a_scaled_object_gets_its_own_fields(self):
        cluster = placed(*nodes(), api(1, name="web", cpu="2"), scaled_object(minReplicaCount=1, maxReplicaCount=50))
        single, maximum = (finding.fixes[0].command for finding in kp.review(cluster).findings)
        assert '{"minReplicaCount": 2}' in single and '{"maxReplicaCount": 12}' in maximum

    def test_an_upgrade_that_takes_all_replicas_at_once(self):
        cluster = placed(*nodes("abc" * 10), even(replicas=2, nodeSelector={"size": "small"}))
        for name in ("n-0", "n-1"):
            cluster = cluster.label(name, "size=small")
        (finding,) = kp.review(kp.schedule(cluster).cluster).findings
        assert (finding.kind, finding.event) == ("outage", "upgrade")
        assert finding.fixes[0].summary.startswith("Add a PodDisruptionBudget")

    def test_a_quota_leaves_no_room_to_surge(self):
        (finding,) = (
            each for each in kp.review(placed(*nodes(), even(), quota(pods="3"))).findings if each.kind == "surge"
        )
        assert "quota" in finding.summary.lower()

    def test_an_autoscaler_makes_room(self):
        cluster = FINDINGS["maximum"][0]()
        assert found(cluster, autoscaler=kp.Autoscaler([kp.NodeGroup("main", max=30, zone="a")])) == []

    def test_gpus_that_are_free_but_scattered(self):
        machines = nodes("abc", gpu=4)
        jobs = [workload("Job", f"j-{i}", gpu=2, nodeSelector={HOST: f"n-{i}"}) for i in range(3)]
        cluster = placed(*machines, *jobs)
        (finding,) = kp.review(cluster.apply(workload("Job", "big", gpu=4))).findings
        assert (
            finding.summary == "Job/default/big waits for 4 GPUs on one node. 6 are free, but scattered over 3 nodes."
        )
        assert finding.fixes
        assert found(cluster.apply(workload("Job", "huge", gpu=8))) == []

    def test_forty_bare_pods_are_one_finding_without_a_fix(self):
        (finding,) = kp.review(placed(*nodes(), *(pod(f"notebook-{i}") for i in range(40)))).findings
        assert len(finding.workloads) == 40 and not finding.fixes
        assert repr(finding.fixes).startswith("No fix was found.")

    def test_a_cluster_in_one_zone_is_one_finding(self):
        apps = [api(name=f"app-{i}", affinity=apart(f"app-{i}")) for i in range(2)]
        (finding,) = kp.review(placed(*nodes("aaaa"), *apps)).findings
        assert "only zone" in finding.summary and "second zone" in repr(finding.fixes)

    def test_a_fix_says_which_workloads_it_leaves(self):
        cluster = placed(*nodes(), api(1), api(1, name="pinned", nodeSelector={HOST: "n-0"}))
        fix = kp.review(cluster).findings[0].fixes[0]
        assert (fix.workloads, fix.leaves) == ([API], ["Deployment/default/pinned"])
        assert "pinned" not in fix.command

    def test_the_worst_comes_first(self):
        cluster = crowded([0], api(), api(1, name="solo")).apply(budget("solo", minAvailable=1))
        assert [kind for kind, _, _ in found(cluster)] == ["outage", "drain", "single_replica"]


class TestTables:
    def test_a_row_has_the_figures_of_its_run(self):
        review = kp.review(crowded([0, 1, 2], api(1), api(3, "StatefulSet", "db")), startup="45s")
        assert set(review.risks["event"]) == {"node", "zone", "upgrade"}
        for row in review.risks.itertuples():
            figures = review.run(row.event, row.where).availability.set_index("workload").loc[row.workload]
            assert list(figures[["replicas", "min_ready", "outage"]]) == [row.replicas, row.min_ready, row.outage]
        rows = review.risks.set_index(["workload", "event"])
        assert list(rows.loc[(API, "node"), ["outage", "recovers"]]) == [400, True]
        assert list(rows.loc[DB, "recovers"].sort_index()) == [False, True, False]

    def test_a_victim_on_another_node_counts(self):
        machines = [node(f"n-{i}", cpu="1") for i in range(2)]
        important = api(1, cpu="1", priorityClassName="high")
        cluster = placed(*machines, priority_class("high", 100), important, api(1, name="victim", cpu="1"))
        run = kp.review(cluster)._tried.losses["node", cluster.pods.set_index("owner").loc[API, "node"]]
        assert not run["Deployment/default/victim"].recovers

    def test_every_blocker_is_listed(self):
        budgets = (
            budget("api", maxUnavailable=0),
            budget("db", minAvailable=1),
            second(budget("db", minAvailable=1), "all"),
        )
        cluster = placed(
            node("n"), api(2), api(1, "StatefulSet", "db"), pod("bare"), budget("none", minAvailable=1), *budgets
        )
        blockers = kp.review(cluster).blockers
        assert sorted(blockers["budget"].fillna("")) == ["", "default/all", "default/api", "default/api", "default/db"]

    def test_a_drain_that_stalls_only_in_the_upgrade(self):
        pinned = api(2, nodeSelector={HOST: "n-0"})
        review = kp.review(placed(*nodes(), pinned, budget("api", maxUnavailable=1)))
        assert list(review.blockers["budget"]) == ["default/api"]
        assert any("do not come back" in text for text in review.problems)

    def test_a_budget_that_an_operator_may_lift_is_not_checked(self):
        held = budget("db", maxUnavailable=0)
        held["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "postgres-operator"}
        review = kp.review(placed(*nodes(), even("db", kind="StatefulSet"), held))
        assert review.verdict == "not_checked" and len(review.blockers) == 3

    def test_what_a_trial_cannot_judge_is_no_all_clear(self):
        unknown = manifest("Flock", "birds", "example.com/v1", spec={"replicas": 3})
        assert kp.review(placed(*nodes(), even(), unknown)).verdict == "not_checked"
        assert kp.review(kp.load(even())).verdict == "not_checked"


class TestResult:
    @pytest.mark.parametrize("options", [{"autoscaler": "yes"}, {"startup": "soon"}, {"seed": "x"}])
    def test_bad_arguments_are_refused_at_once(self, options):
        with pytest.raises(kp.InputError):
            kp.review(kp.example(), **options)

    @pytest.mark.parametrize("event", [("flood", "a"), ("zone", "nowhere"), ("spot",)])
    def test_only_its_own_events_can_be_run(self, event):
        with pytest.raises(kp.InputError):
            kp.review(kp.example()).run(*event)

    def test_trials_can_be_made_one_at_a_time(self):
        review = kp.review(kp.example())
        assert 0 < next(steps_of(review)) < 1
        assert review.to_dict() == kp.review(kp.example()).to_dict()

    def test_it_can_be_pickled(self):
        review = kp.review(kp.example())
        assert review.problems == pickle.loads(pickle.dumps(review)).problems

    def test_the_picture_has_the_worst_finding_as_its_title_and_escapes_names(self):
        machines = nodes()
        review = kp.review(placed(*machines[:2], api(4)).apply(*machines))
        picture = ElementTree.fromstring(review.to_svg())
        assert picture.get("aria-label") == review.findings[0].summary
        assert {"default/api", "0 of 4", "2 of 4"} <= set(picture.itertext())
        assert "<img" in review._repr_html_() and API in review.to_markdown()

    def test_the_command(self, tmp_path, capsys):
        def run(cluster, *flags):
            cluster.save(tmp_path / "cluster.json")
            return main(["review", str(tmp_path / "cluster.json"), *flags]), capsys.readouterr().out

        assert run(placed(*nodes(), even()))[0] == 0
        risky = placed(*nodes(), api(1))
        code, text = run(risky, "--json", "--fixes", "--svg", str(tmp_path / "review.svg"))
        assert code == 1 and json.loads(text)["findings"][0]["workload"] == API
        assert "kubectl patch" in json.loads(text)["fixes"][0]["fixes"][0]["command"]
        assert (tmp_path / "review.svg").read_text().startswith("<svg")
        assert "kubectl patch" in run(risky, "--fixes")[1]
        assert "```sh\nkubectl patch" in run(risky, "--markdown", "--fixes")[1]
        assert run(risky, "--startup", "soon")[0] == 2

    def test_the_report_shows_it_and_keeps_its_verdict(self, tmp_path):
        report = kp.report(placed(*nodes(), api(1)), tmp_path / "report.html")
        assert report.ok and f"{API} has one replica" in report.path.read_text()


class TestCheck:
    @pytest.fixture
    def cluster(self):
        return placed(
            *nodes(), even(), budget("api", minAvailable=2), api(1, name="old"), budget("old", minAvailable=1)
        )

    @pytest.mark.parametrize(
        "change", [budget("api", minAvailable=3), second(budget("api", minAvailable=1), "all"), even(replicas=2)]
    )
    def test_a_budget_that_would_newly_block_every_drain_fails(self, cluster, change):
        (problem,) = kp.check(cluster, change).problems
        assert problem.startswith(f"{API} blocks the drain")

    def test_a_new_finding_is_a_warning(self, cluster):
        result = kp.check(cluster, api(1, name="new"))
        assert result.ok
        assert result.warnings == ["Deployment/default/new has one replica, so it goes down with its node."]

    def test_an_old_finding_is_not_the_changes(self, cluster):
        result = kp.check(cluster, api(1, name="old", cpu="200m"), budget("old", maxUnavailable=0))
        assert result.ok and not result.warnings

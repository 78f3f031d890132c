import io
from datetime import timedelta

import pandas as pd
import pytest

import kubeplace as kp
from kubeplace.core.io.tables.jobs import read_jobs
from kubeplace.core.io.tables.nodes import price_of

NODES = """name,count,cpu,memory,gpu,zone,taints,price
cpu,2,7.5,32Gi,,zone-a,,0.35
gpu,1,96,1.5Ti,8,zone-b,"gpu=true:NoSchedule,spot:NoExecute",32.77
"""
SEMICOLONS = """\ufeffNode pools;;;;;;;
;;;;;;;
 Name ;COUNT;CPU (cores);Memory (GiB);GPUs;Zone;Taints;Price per hour\r
cpu ; 2;7,5;32;-;zone-a;;0,35 €\r

gpu;1,0;96;1.536;8; zone-b ;gpu = true:noschedule, spot:NoExecute;32,77\r
;;;;;;;
"""


def jobs(column, *texts, delimiter=";"):
    rows = [{"name": "j", "cpu": "1", "memory": "1Gi", "submit": "0", "duration": "1", column: t} for t in texts]
    return read_jobs(io.StringIO(pd.DataFrame(rows).to_csv(index=False, sep=delimiter))).rows


def test_nodes():
    cluster = kp.from_frames(io.StringIO(NODES))
    assert cluster.nodes[["node", "pool", "zone", "cpu", "memory", "gpu", "pods", "taints"]].to_numpy().tolist() == [
        ["cpu-1", "cpu", "zone-a", 7.5, 32 * 2**30, 0, 110, ""],
        ["cpu-2", "cpu", "zone-a", 7.5, 32 * 2**30, 0, 110, ""],
        ["gpu", "gpu", "zone-b", 96, 1536 * 2**30, 8, 110, "gpu=true:NoSchedule,spot:NoExecute"],
    ]
    assert cluster.notes == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_spreadsheets_csv_is_the_same_cluster(tmp_path, encoding):
    (tmp_path / "n.csv").write_bytes((SEMICOLONS if encoding == "utf-8" else SEMICOLONS[1:]).encode(encoding))
    assert kp.from_frames(tmp_path / "n.csv").manifests() == kp.from_frames(io.StringIO(NODES)).manifests()


def test_a_frame_is_the_same_cluster():
    frame = pd.read_csv(io.StringIO(NODES)).set_index("name")
    assert kp.from_frames(frame).manifests() == kp.from_frames(io.StringIO(NODES)).manifests()


def test_prices_survive_a_save(tmp_path):
    kp.from_frames(io.StringIO(NODES)).save(tmp_path / "c.yaml")
    assert [price_of(node) for node in kp.load(tmp_path / "c.yaml").manifests()] == [0.35, 0.35, 32.77]


def test_pods_are_scheduled_by_their_columns():
    train = {"gpu": 8, "tolerations": ["gpu=true:NoSchedule", "spot"], "node_selector": {"pool": "gpu"}}
    pods = [
        {"name": "ml/low", "cpu": 1, "memory": "1Gi", "priority": -5, **train},
        {"name": "ml/high", "cpu": 1, "memory": "1Gi", "priority": 100, **train},
        {"name": "web", "cpu": 1.125, "memory": 2**30, "replicas": 3},
    ]
    cluster = kp.schedule(kp.from_frames(io.StringIO(NODES), pods)).cluster
    table = cluster.pods.set_index("pod")
    assert table.loc["ml/high", "node"] == "gpu" and pd.isna(table.loc["ml/low", "node"])
    assert table[table["owner"] == "Deployment/default/web"]["cpu"].tolist() == [1.125] * 3


def test_a_clusters_own_tables_read_back():
    before = kp.schedule(kp.from_frames(io.StringIO(NODES), [{"name": "a", "cpu": 2, "memory": "1Gi"}])).cluster
    after = kp.from_frames(before.nodes, before.pods)
    pd.testing.assert_frame_equal(after.nodes, before.nodes)


def test_names_stay_text():
    cluster = kp.from_frames(io.StringIO("name,cpu,memory\n007,1,1Gi\nna,1,1Gi\n1e3,1,1Gi\nBig Böx,1,1Gi\n"))
    assert sorted(cluster.nodes["node"]) == ["007", "1e3", "big-box", "na"]
    assert "'Big Böx'" in cluster.notes[0]


def test_suspect_memory_and_unread_columns_are_noted():
    notes = kp.from_frames(io.StringIO("name,cpu,memory,taint\na,1,16Gi,\nb,1,32Gi,\nc,1,8GB,\n")).notes
    assert "taint. Did you mean 'taints'?" in notes[0]
    assert "row 4" in notes[1] and "1000" in notes[1]
    with pytest.raises(kp.InputError, match=r"row 2, column memory: 16 is only 16 bytes. Did you mean 16Gi\?"):
        kp.from_frames(io.StringIO("name,cpu,memory\na,1,16\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,cpu\na,1", "needs a column 'memory'"),
        ("name,cpu,memory\n", "has no rows"),
        ("", "no header"),
        ("name,cpu,memory,CPU\na,1,1Gi,2", "two columns for cpu"),
        ("name,cpu,memory\na,,1Gi", "row 2, column cpu: has no value"),
        ("name,cpu,memory\na,1,5,1Gi", "row 2, column 4: the row has more cells"),
        ("Title\n\nname;cpu;memory\na;1,500;1Gi", "row 4, column cpu: '1,500' could mean 1500 or 1.5"),
        ("name;cpu;memory\na;1.500;1Gi", "row 2, column cpu: '1.500' could mean 1500 or 1.5"),
        ("name;cpu;memory\na;1.2.3;1Gi", "not a number"),
        ("name,cpu,memory\na,-1,1Gi", "negative"),
        ("name,cpu,memory\na,1,512m", "thousandths of a byte"),
        ("name,cpu,memory,gpu\na,1,1Gi,0.5", "column gpu: '0.5' is not a whole number"),
        ("name,cpu,memory,count\na,1,1Gi,999999", "column count: would take"),
        ("name,cpu,memory,taints\na,1,1Gi,gpu=true", "column taints: .* needs an effect"),
        ("name,cpu,memory,labels\na,1,1Gi,gpu", "column labels: 'gpu' is not key=value"),
        ("name,cpu,memory,price (per month)\na,1,1Gi,70", "not a price per hour"),
        ("name,cpu,memory\na,1,1Gi\nA,1,1Gi", "row 3, column name: row 2 has"),
    ],
)
def test_refusals_name_the_place(text, message):
    with pytest.raises(kp.InputError, match=message):
        kp.from_frames(io.StringIO(text))


@pytest.mark.parametrize(
    "text", ["5400", "5 400", "5.400,0", "90m", "1h30m", "1,5 h", "1:30:00", "0 days 01:30:00", "0-01:30:00", "5.4E+3"]
)
def test_durations(text):
    assert jobs("duration", text)[0].duration == 5400


@pytest.mark.parametrize(
    "texts",
    [
        ("2024-02-12 23:00", "2024-02-13T00:30:00"),
        ("2024-02-12T23:00:00Z", "2024-02-13T01:30:00+01:00"),
        ("12/02/2024 23:00", "13/02/2024 00:30"),
        ("2/12/24 11:00 PM", "2/13/24 12:30 AM"),
        ("01.02.2024 23:00", "02.02.2024 00:30"),
        ("12 Feb 2024 23:00", "February 13, 2024 00:30"),
        ("1707778800", "1707784200"),
        ("1707778800000", "1707784200000"),
        ("1707778800000000", "1707784200000000"),
        ("1707778800000000000", "1707784200000000000"),
        ("20240212230000", "20240213003000"),
        ("202402122300", "202402130030"),
        ("20240212230000000", "20240213003000000"),
        ("20240212T230000", "20240213T003000"),
    ],
)
def test_dates_count_from_the_earliest(texts):
    assert [job.submit for job in jobs("submit", *reversed(texts))] == [5400, 0]


@pytest.mark.parametrize(
    ("column", "texts", "message"),
    [
        ("submit", ("01/02/2024", "01/03/2024"), "row 2, column submit: .* day or the month first"),
        ("submit", ("13/02/2024", "02/14/2024"), "day or the month first"),
        ("submit", ("2024-01-01", "60"), "row 3, column submit: is a time since the start"),
        ("submit", ("2024-01-01 10:00Z", "2024-01-01 10:00"), "without a time zone"),
        ("submit", ("45334,9583", "45335,5"), "a spreadsheet's day number"),
        ("submit", ("20240212", "20240301"), "could be seconds or a date"),
        ("submit", ("2024021223", "2024021300"), "could be seconds or a date"),
        ("submit", ("2.02402E+13",), "lost digits"),
        ("submit", ("20241302143000",), "too large for seconds"),
        ("submit", ("0", "1707778800"), "is a Unix time, while row 2"),
        ("submit", ("now",), "not a time"),
        ("duration", ("1:30",), "hours and minutes or minutes and seconds"),
        ("gang", ("maybe",), "neither true nor false"),
        ("priority", ("2000000000",), "for itself"),
    ],
)
def test_ambiguous_jobs_are_refused(column, texts, message):
    with pytest.raises(kp.InputError, match=message):
        jobs(column, *texts)


def test_jobs_from_typed_columns():
    frame = pd.DataFrame({"name": ["ETL", "ETL"], "cpu": 1, "memory": "1Gi", "replicas": [1, 4], "gang": [False, True]})
    frame = frame.assign(submit=pd.to_datetime(["2024-01-02", "2024-01-01"]), duration=timedelta(hours=2), priority=7)
    table = read_jobs(frame)
    assert [(j.name, j.stem, j.replicas, j.gang, j.submit, j.duration) for j in table.rows] == [
        ("ETL", "etl", 1, False, 86400, 7200),
        ("ETL", "etl-run2", 4, True, 0, 7200),
    ]
    assert table.rows[0].spec is table.rows[1].spec
    assert [(c["metadata"]["name"], c["value"]) for c in table.classes] == [("priority-7", 7)]


def test_long_names_and_long_cells_are_kept():
    names = [f"{'a' * 55}-{i}" for i in range(2)]
    rows = "".join(f"{name},4,16Gi,{'x' * 150_000}\n" for name in names)
    assert list(kp.from_frames(io.StringIO(f"name,cpu,memory,comment\n{rows}")).nodes["node"]) == names

"""No planted word survives, in whichever field it is. The fields come from the schemas, so a new kind is tested too."""

import json

import pytest
from builders import HOST, ZONE, node, pod, workload
from snapshots import manifest, policy, stored

import kubeplace as kp
from kubeplace.cli import main
from kubeplace.core.cluster.anonymize.objects import Rewriter
from kubeplace.core.schema import KINDS, Findings

SECRET = "acmecorp"
SPELLINGS = [SECRET, f"nvidia.com/{SECRET}", f"kube-system.{SECRET}-0", f"Ready {SECRET.upper()}", "123456789012"]


def saved(cluster):
    return json.dumps(cluster.anonymize().manifests(), ensure_ascii=False).lower()


def planted(reader, word):
    """The value of which the reader keeps the most copies of the word."""
    if reader.fields:
        inner = {field: value for field, each in reader.fields.items() if each and (value := planted(each, word))}
        shapes = [inner, [inner], {word: inner}]
    else:
        shapes = [word, [word], {word: word}, {word: "1"}, {f"kubeplace.dev/{word}": word}]

    def copies(shape):
        try:
            return json.dumps(reader.read(shape, (), Findings())).count(word)
        except (AttributeError, KeyError, TypeError):  # a shape that only its parent's reader would have refused
            return 0

    return best if copies(best := max(shapes, key=copies)) else None


def full_of(word, kind):
    schema = KINDS[kind]
    body = {field: value for field, each in schema.reader.fields.items() if each and (value := planted(each, word))}
    metadata = body["metadata"] | {"name": SECRET, "namespace": SECRET}
    if not schema.namespaced:
        del metadata["namespace"]
    return body | {"apiVersion": schema.api_version, "kind": kind.partition(".")[0], "metadata": metadata}


@pytest.mark.parametrize("kind", sorted(KINDS))
def test_a_word_in_every_string_of_a_kind(kind):
    for word in SPELLINGS[:-1]:
        obj, rewrite = full_of(word, kind), Rewriter()
        rewrite(obj), rewrite.assign()
        assert json.dumps(obj).count(word) > 5 and SECRET not in json.dumps(rewrite(obj)).lower()
    if kind != "WorkloadKind":  # which is refused unless it is valid
        assert SECRET not in saved(kp.load(node("n"), full_of(SECRET, kind)))


@pytest.mark.parametrize("word", SPELLINGS)
def test_a_field_that_nobody_listed(word):
    obj, rewrite = (
        manifest("Novelty", "a", spec={"newField": word, "list": [word], "map": {word: {word: 1}}}),
        Rewriter(),
    )
    rewrite(obj), rewrite.assign()
    assert not any(each in json.dumps(rewrite(obj)).lower() for each in (SECRET, "123456789012", "novelty"))


@pytest.mark.parametrize(
    "private",
    ["10.42.7.19", "ip-10-42-7-19", "123456789012", "48213", "i-0abc12", "0badc0de-0123-0456-0789-000000000123", "Zoë"],
)
def test_addresses_and_ids(private):
    labels = {"owner": private, HOST: private, "karpenter.sh/nodepool": private}
    notes = {"karpenter.sh/nodepool-hash": private, "kubeplace.dev/template-digest": private}
    machine = stored(node(private.lower(), labels=labels, taints=[f"team={private}:NoSchedule"]), annotations=notes)
    assert private.lower().removeprefix("ip-") not in saved(kp.load(machine))


def test_a_well_known_key_keeps_only_a_public_value():
    known = {ZONE: "eu-west-1b", "node.kubernetes.io/instance-type": "m6i.4xlarge", "kubernetes.io/arch": "arm64"}
    own = {ZONE: "frankfurt-cellar", "node.kubernetes.io/instance-type": "acme", "node-role.kubernetes.io/billing": ""}
    cluster = kp.load(node("a", labels=known), node("b", labels=own))
    assert known.items() <= cluster.anonymize().manifests()[0]["metadata"]["labels"].items()
    assert not any(word in saved(cluster) for word in ("frankfurt", "cellar", "acme", "billing"))


def test_an_alias_cannot_confirm_a_guess():
    assert saved(kp.load(node("alice"), pod("rob"))) == saved(kp.load(node("amy"), pod("ron")))


def test_notes_settings_and_sources(tmp_path):
    (file := tmp_path / f"{SECRET}.json").write_text(json.dumps([node("n"), pod("p")]))
    unknown = manifest("Acmecorp", SECRET, f"{SECRET}.io/v1", "default", spec={"replicas": 2, "image": SECRET})
    cluster = kp.load(file, unknown, trust_webhooks=[f"*.{SECRET}.io"]).with_prices([{"name": SECRET, "price": 1}])
    shared = cluster.anonymize()
    assert SECRET not in (saved(cluster) + repr(shared) + str(shared.notes) + str(shared._store.sources)).lower()
    assert kp.schedule(shared).verdict == kp.schedule(cluster).verdict == "not_checked"


@pytest.mark.parametrize(
    "expression",
    [
        f"object.metadata.name != '{SECRET}' // ask {SECRET}",
        f"object.metadata.labels.{SECRET} == 'a'",
        f"object.spec.all({SECRET}, true)",
        f"object.metadata.name.matches('^[{SECRET}]+$')",
        f"object.metadata.name.matches(r'\\b{SECRET}')",
        f"object.metadata.name != '''it's {SECRET}'''",
        f"quantity('{SECRET}') == 1",
        "object.spec.replicas != 123456789012",
    ],
)
def test_expressions(expression):
    text = saved(kp.load(node("n"), *map(stored, policy(expression))))
    assert SECRET not in text and "123456789012" not in text


def test_the_command_takes_a_saved_file(tmp_path, capsys):
    source, output = tmp_path / "saved.json.gz", tmp_path / "shared.yaml"
    kp.load(node(SECRET), workload("Deployment", SECRET, 2)).save(source)
    assert main(["snapshot", str(source), "--anonymize", "-o", str(output)]) == 0
    assert SECRET not in output.read_text() and len(kp.load(output).pods) == 2
    assert main(["snapshot", str(source), "--anonymize", "-o", "-"]) == 0
    assert SECRET not in capsys.readouterr().out.partition("\n")[2]
    assert main(["snapshot", str(source), "--anonymize", "-o", str(source)]) == 2
    assert main(["snapshot", str(source), "--context", "prod", "-o", str(output)]) == 2

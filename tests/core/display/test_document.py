from kubeplace.core.display import Document, Section

REPEATED = [f"StatefulSet/shop/db-{i}: its volumes are not checked" for i in range(40)]
RARE = ["Deployment/shop/web: a webhook may change it", "The snapshot has no LimitRange."]


def document(lines):
    return Document(["The answer."], [Section("Not checked", lines, ".unchecked")])


def test_a_repeated_line_does_not_hide_a_rare_one():
    assert document(REPEATED + RARE).text().splitlines()[2:] == [
        "Not checked (all are in .unchecked):",
        "  StatefulSet/shop/db-0, StatefulSet/shop/db-1, StatefulSet/shop/db-2 and 37 more:"
        " its volumes are not checked",
        *(f"  {line}" for line in RARE),
    ]
    for page in (document(REPEATED + RARE).html(), document(REPEATED + RARE).markdown()):
        assert page.count("its volumes are not checked") == 1
        assert "a webhook may change it" in page


def test_lines_stay_apart_where_all_are_shown():
    assert document(REPEATED[:9]).text().count("its volumes") == 9
    assert document(REPEATED).text(None).count("its volumes") == 40
    assert document(REPEATED).html(has_code=False).count("its volumes") == 40


def test_lines_that_differ_are_truncated():
    text = document([f"Pod/shop/p-{i}: reason {i}" for i in range(12)]).text()
    assert text.endswith("  Pod/shop/p-7: reason 7\n  and 4 more in .unchecked")

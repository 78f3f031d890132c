import altair as alt

from kubeplace.views.offline import offline


def test_a_chart_and_its_restyled_copies_show_offline_and_altair_stays_as_it_was():
    plain = alt.Chart(alt.InlineData([{"x": 1}])).mark_bar().encode(x="x:Q")
    shown = offline(plain).properties(title="Restyled")._repr_mimebundle_()
    assert "Restyled" in shown["image/svg+xml"]
    assert shown["application/vnd.vegalite.v5+json"]["title"] == "Restyled"
    assert offline(plain).to_dict() == plain.to_dict()
    assert type(plain) is alt.Chart and alt.renderers.active == "default"

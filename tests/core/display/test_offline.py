import re
import subprocess
import sys

import altair as alt
import pytest

from kubeplace.core.display.offline import offline, to_svg


def test_a_chart_and_its_restyled_copies_show_offline_and_altair_stays_as_it_was():
    plain = alt.Chart(alt.InlineData([{"x": 1}])).mark_bar().encode(x="x:Q")
    shown = offline(plain).properties(title="Restyled")._repr_mimebundle_()
    assert "Restyled" in shown["image/svg+xml"]
    assert shown["application/vnd.vegalite.v5+json"]["title"] == "Restyled"
    assert offline(plain).to_dict() == plain.to_dict()
    assert type(plain) is alt.Chart and alt.renderers.active == "default"


def test_a_chart_takes_the_pages_ink_unless_it_has_a_background_of_its_own():
    chart = offline(alt.Chart(alt.InlineData([{"x": 1}]), title="Mine").mark_bar().encode(x="x:Q"))
    still = to_svg(chart)
    assert "prefers-color-scheme:dark" in still
    assert set(re.findall(r'<text[^>]* fill="([^"]*)"', still)) == {"currentColor"}
    assert "currentColor" not in to_svg(chart.properties(background="white"))
    assert 'fill="red"' in to_svg(chart.configure_title(color="red"))


LIMITED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
import kubeplace as kp
cluster = kp.example("nearly-full")
run = kp.simulate(cluster, autoscaler=kp.Autoscaler())
for result in (run, kp.schedule(cluster), kp.capacity(cluster, "web"), kp.compare({"a": run, "b": run})):
    assert "<img" in result._repr_html_()
assert "application/vnd.vegalite.v5+json" in run.chart()._repr_mimebundle_()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_results_show_under_a_limit_on_address_space():
    done = subprocess.run([sys.executable, "-c", LIMITED], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

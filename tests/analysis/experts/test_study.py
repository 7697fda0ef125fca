import json

import numpy as np
import pytest

from jitterscope.analysis.experts.study import study
from jitterscope.collectors.routing.runs import load
from jitterscope.events.errors import InputError
from tests.collectors.routing.samples import table
from tests.command import jitterscope


def studied(*paths, ep=None, mocks=()):
    return study(*load(paths), ep, mocks)


@pytest.mark.parametrize(
    ("name", "figures"), [("intent", [0.409, 3.814, 0.143, 1.441]), ("law", [0.304, 3.521, 0.110, 1.385])]
)
def test_real_routing_gives_the_known_figures(corpus, name, figures):
    done = jitterscope("experts", corpus / "experts" / name, "--ep", 8, "--json")
    result = json.loads(done.stdout)
    keys = ("expert_gini", "expert_max_mean", "rank_gini", "rank_max_mean")
    assert [result[key] for key in keys] == pytest.approx(figures, abs=5e-4)
    assert (result["schema"], result["band"], len(result["layers"]), done.stderr) == (
        1,
        "concentrated",
        26,
        "",
    )


def test_the_scan_of_real_routing_gives_the_known_figures(corpus):
    scan = {size.ep: size for size in studied(corpus / "experts/intent").runs[0].scan}
    found = [figure for ep in (4, 32) for figure in (scan[ep].rank_max_mean, scan[ep].hindsight_max_mean)]
    assert found == pytest.approx([1.25, 1.00, 2.45, 1.94], abs=5e-3)


def test_a_placement_is_scored_on_steps_that_it_has_not_seen(tmp_path):
    steady = studied(table(tmp_path / "a.csv", [[[90, 90, 10, 10]]] * 2), ep=2).runs[0].placement
    assert (steady.later_max_mean, steady.placed_max_mean) == pytest.approx((1.8, 1))
    (moved,) = studied(table(tmp_path / "b.csv", [[[90, 90, 10, 10]], [[90, 10, 90, 10]]]), ep=2).runs
    assert (moved.placement.placed_max_mean, moved.placement.gain) == pytest.approx((1.8, -0.8))
    assert [span.rank_max_mean for span in moved.over_time] == pytest.approx([1.8, 1])
    assert (moved.hottest[0].expert, moved.hottest[0].over_mean) == (0, pytest.approx(1.8))


@pytest.mark.parametrize(("tokens", "hot"), [([10, 70, 30, 50, 40], [1, 3]), ([20] * 4, [])])
def test_only_experts_over_the_mean_are_hottest(tmp_path, tokens, hot):
    path = table(tmp_path / "t.csv", [[tokens]])
    assert [one.expert for one in studied(path).runs[0].hottest] == hot
    said = jitterscope("experts", path, "--html", tmp_path / "page.html").stdout
    for text in (said, (tmp_path / "page.html").read_text()):
        assert ("Hottest experts" in text) == bool(hot)


def test_the_dispatch_matrix_has_senders_down_and_receivers_across(tmp_path):
    table(tmp_path / "a.csv", [[[1, 2, 30, 40]]], rank=0)
    table(tmp_path / "b.csv", [[[5, 0, 0, 6]]], rank=1)
    (run,) = studied(tmp_path).runs
    assert (run.ep, run.dispatch.tokens, run.placement.gain) == (2, [[3, 70], [5, 6]], None)


def test_mock_data_is_set_against_the_real_data_of_its_own_model(tmp_path):
    table(tmp_path / "a.csv", [[[0, 0, 0, 800]]], model="m", data="zipf")  # Gini 3/4
    table(tmp_path / "b.csv", [[[100, 100, 300, 300]]], model="m", data="wiki")  # 1/4
    table(tmp_path / "c.csv", [[[200, 200, 200, 200]]], model="n", data="bench")
    result = studied(tmp_path)
    assert [(one.mock, one.real, one.ratio) for one in result.mock_over_real] == [("zipf", ["wiki"], 3)]
    assert [run.data for run in result.runs] == ["wiki", "bench", "zipf"]
    assert [run.mock for run in studied(tmp_path, mocks=["bench"]).runs] == [False, True, True]
    with pytest.raises(InputError, match="names none of the data"):
        studied(tmp_path, mocks=["bnech"])


def test_too_few_tokens_get_a_warning_with_the_gini_of_chance(tmp_path):
    tokens = np.random.default_rng(0).multinomial(640, [1 / 64] * 64, (1, 20))
    result = studied(table(tmp_path / "few.csv", tokens))
    assert result.runs[0].chance_gini == pytest.approx(result.runs[0].expert_gini, rel=0.1)
    assert "too few tokens for a meaningful Gini" in result.losses.warnings[0]


def test_experts_that_do_not_divide_are_refused_with_the_sizes_that_do(tmp_path):
    done = jitterscope("experts", table(tmp_path / "t.csv", [[[500] * 6]]), "--ep", 4)
    assert (done.returncode, done.stdout) == (2, "")
    assert "t.csv: its 6 experts cannot be divided by --ep 4; use one of 1, 2, 3, 6" in done.stderr


def test_the_report_keeps_names_as_text(tmp_path):
    name = "<img src=x>[red]\x1b"
    path = table(tmp_path / "t.csv", [[[400, 0, 0, 0], [100, 100, 100, 100]]] * 2, model=name, rank=0)
    assert "<img src=x>[red]\\x1b" in jitterscope("experts", path).stdout

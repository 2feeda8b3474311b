"""Long tables of point forecasts and of quantiles, and outcomes from a second table."""

from datetime import date, timedelta
from statistics import NormalDist

import accuracy
import naive
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import grouped, predictions, stream, table

from hedgerow import ensemble, replay
from hedgerow.core.errors import HedgerowError

LONG = {"time": "t", "expert_column": "team", "value_column": "value", "rule": "mlpol"}
LEVELS = [0.1, 0.25, 0.5, 0.75, 0.9]


@pytest.fixture
def wide():
    days = [date(2024, 1, 1) + timedelta(it // 2) for it in range(80)]
    return table(*stream(asleep=0.2), t=days, site=["06", "US"] * 40).fill_nan(None)


def melted(wide):
    index = [name for name in wide.columns if not name.startswith("e")]
    return wide.unpivot(index=index, variable_name="team").drop_nulls("value")


def test_a_long_table_in_any_order_equals_the_wide_one(wide):
    expected = replay.run(wide, "y", time="t", by="site", delay="3d", rule="mlpol")
    long = melted(wide).with_columns(note=pl.row_index()).sample(fraction=1, shuffle=True, seed=0)
    found = replay.run(long, "y", by="site", delay="3d", **LONG)
    assert found.steps.sort("t", "site").equals(expected.steps)
    assert found.summary().unused_columns == ["note"]


def test_experts_are_chosen_and_ignored_by_name(wide):
    expected = replay.run(wide, "y", time="t", by="site", experts=["e1", "e2"], rule="mlpol").steps
    for choice in ({"experts": "e[12]"}, {"ignore": ["e0", "e[34]"]}):
        found = replay.run(melted(wide), "y", by="site", **LONG, **choice).steps
        assert found.sort("t", "site").equals(expected)


def test_faults_name_the_task_and_the_row(wide):
    long = melted(wide)
    at_row_8 = pl.when(pl.row_index() == 7)
    faults = [
        (
            pl.concat([long, long[3]]),
            rf"row {long.height + 1} is a second forecast for \(t=2024.*team=e0",
        ),
        (
            long.with_columns(y=at_row_8.then(99.0).otherwise("y")),
            r"task \(t=2024.*two values of 'y': 99.0 in row 8",
        ),
        (
            long.with_columns(value=at_row_8.then(np.inf).otherwise("value")),
            "column 'value', row 8",
        ),
        (long.with_columns(team=at_row_8.then(None).otherwise("team")), "row 8: the expert's name"),
    ]
    for spoilt, message in faults:
        with pytest.raises(HedgerowError, match=message):
            replay.run(spoilt, "y", by="site", **LONG)
    with pytest.raises(HedgerowError, match="--value-column"):
        replay.run(long, "y", time="t", expert_column="team")


def test_outcomes_from_a_second_table(wide, tmp_path):
    expected = replay.run(wide, "y", time="t", by="site", rule="mlpol").steps
    truth = wide.select(
        T=pl.col("t").dt.to_string("%d %b %Y"), site="site", y="y", spare=1
    ).reverse()
    truth.write_csv(tmp_path / "truth.csv")
    options = {"by": "site", "outcomes": tmp_path / "truth.csv"}
    assert replay.run(wide.drop("y"), "y", time="t", rule="mlpol", **options).steps.equals(expected)
    assert (
        replay.run(melted(wide.drop("y")), "y", **LONG, **options)
        .steps.sort("t", "site")
        .equals(expected)
    )
    for outcomes, message in [
        (pl.concat([truth, truth[0].with_columns(y=0.0)]), "two values of 'y'"),
        (truth.with_columns(site=pl.lit("?") + pl.col("site")), "no outcome matches"),
        (truth.drop("T"), "must share"),
    ]:
        with pytest.raises(HedgerowError, match=message):
            replay.run(wide.drop("y"), "y", time="t", by="site", outcomes=outcomes)


def test_outcomes_keyed_by_the_date_that_is_forecast(wide):
    wide = wide.with_columns(pl.col("t").dt.offset_by("2d").alias("for"))
    options = {"time": "t", "by": "site", "known_at": "for", "rule": "mlpol"}
    found = replay.run(wide.drop("y"), "y", outcomes=wide.select("for", "site", "y"), **options)
    assert found.steps.equals(replay.run(wide, "y", **options).steps)


def quantiles(rows=60, asleep=0.15, seed=0):
    """Return tasks by levels by experts, and outcomes. The experts differ in width."""
    X, y = stream(rows, 4, seed, asleep)
    scores = np.array([NormalDist().inv_cdf(it) for it in LEVELS])
    return X[:, None, :] + scores[:, None] * [0.05, 0.5, 1.0, 3.0], y


def run_quantiles(cube, y, rule, **options):
    t, q, k = np.indices(cube.shape).reshape(3, -1)
    long = pl.DataFrame(
        {
            "t": t,
            "q": np.array(LEVELS)[q],
            "team": [f"e{it}" for it in k],
            "value": cube.ravel(),
            "y": y[t],
        }
    )
    return replay.run(long, "y", quantile_column="q", **{**LONG, "rule": rule, **options})


def test_the_mean_and_its_scores_by_hand():
    cube, y = quantiles()
    result, tau = run_quantiles(cube, y, "mean"), np.array(LEVELS)
    mean = np.nanmean(cube, axis=2)
    assert result.steps.columns[:4] == ["t", "q", "y", "prediction"]
    assert_allclose(predictions(result), mean.ravel())
    # Bracher, Ray, Gneiting and Reich's definition, from the 80% and 50% intervals.
    intervals = [
        a / 2 * (mean[:, -1 - i] - mean[:, i])
        + (mean[:, i] - y).clip(0)
        + (y - mean[:, -1 - i]).clip(0)
        for i, a in enumerate((0.2, 0.5))
    ]
    summary = result.summary()
    assert summary.wis == pytest.approx(np.mean(abs(y - mean[:, 2]) / 2 + sum(intervals)) / 2.5)
    assert summary.calibration == pytest.approx(
        dict(zip(tau, (y[:, None] <= mean).mean(axis=0), strict=True))
    )
    assert result.regret == pytest.approx(max(result.regrets.row(-1)))


@pytest.mark.xdist_group("quantile boa")
def test_sharing_between_levels_against_its_definition():
    cube, y = quantiles(asleep=0.0)
    tau = np.array(LEVELS)
    own = np.stack(
        [naive.replay(naive.boa, cube[:, q], y, naive.pinball(it)) for q, it in enumerate(tau)],
        axis=1,
    )
    nearness = np.exp(-abs(tau[:, None] - tau) / 0.1)
    kinds = np.stack(
        [own, nearness / nearness.sum(1, keepdims=True) @ own, np.full((5, 5), 0.2) @ own]
    )
    offers, regrets, usual, expected = (kinds * cube).sum(axis=3), np.zeros((0, 3)), 0.0, []
    for t, outcome in enumerate(y):
        spread = np.sqrt(naive.aged(regrets**2, 0.999).sum(0)) + 1e-150
        trust = np.exp(np.sqrt(np.log(3)) * naive.aged(regrets, 0.999).sum(0) / spread)
        mixed = trust / trust.sum() @ offers[:, t]
        slopes, gaps = (mixed > outcome) - tau, mixed - offers[:, t]
        scale = abs(mixed - cube[t, 2].mean()).sum() + usual
        regrets = np.vstack([regrets, np.where(abs(gaps) > 1e-13, gaps, 0) @ slopes / scale])
        usual += 0.05 * (slopes @ (mixed - outcome) - usual)
        expected.append(np.sort(mixed))
    assert_allclose(predictions(run_quantiles(cube, y, "boa")), np.ravel(expected), rtol=1e-9)


@pytest.mark.parametrize("rule", [grouped("boa", "quantile"), grouped("auto", "quantile")])
def test_quantiles_keep_the_contract(rule, tmp_path):
    cube, y = quantiles(120)
    cube[10], cube[20, 1], cube[30:40, 0, 1], y[50] = np.nan, np.nan, np.nan, np.nan
    cube[60:70] = cube[60:70, ::-1]  # experts whose quantiles cross
    result = run_quantiles(cube, y, rule, delay=4)
    made = predictions(result).reshape(120, 5)
    assert np.flatnonzero(np.isnan(made)).tolist() == [50, 51, 52, 53, 54, 101]
    assert all((np.diff(row[~np.isnan(row)]) >= 0).all() for row in made)
    explained = (
        np.nansum(result.weights.to_numpy() * cube.reshape(-1, 4), axis=1)
        + result.steps["offset"].to_numpy()
    )
    assert_allclose(explained, made.ravel())
    assert_allclose(
        predictions(run_quantiles(cube * 1e9, y * 1e9, rule, delay=4)) / 1e9,
        made.ravel(),
        rtol=1e-8,
    )
    model = ensemble.Ensemble(rule=rule, quantiles=LEVELS)
    for t in range(120):
        x = {
            f"e{k}": dict(zip(LEVELS, it, strict=True)) if k else it
            for k, it in enumerate(cube[t].T)
        }
        value = model.forecast(x).value or {}
        assert_array_equal([value.get(it, np.nan) for it in LEVELS], made[t])
        if t >= 3:
            model.observe(t - 3, y[t - 3])
        if t == 80:
            model.save(tmp_path / "state")
            model = ensemble.Ensemble.load(tmp_path / "state")
    score = [model.observe(t, y[t]) for t in model.pending][-1]
    assert score.loss == pytest.approx(result.steps["loss"][-5:].mean())
    assert score.expert_losses == pytest.approx(
        {
            k: v
            for k, v in result.expert_losses[-5:].mean().row(0, named=True).items()
            if v is not None
        }
    )
    live = result.ensemble
    live.observe(50, None)
    assert (live.weights, live.peek(x)) == (model.weights, model.peek(x))


@pytest.mark.parametrize("rule", [grouped("boa", "quantile"), grouped("auto", "quantile")])
def test_learning_beats_the_mean_and_is_calibrated(rule):
    summary = run_quantiles(*quantiles(2000), rule).summary()
    assert summary.wis < 0.8 * summary.plain_mean.wis
    if rule == "auto":  # an average of these experts keeps some of their bias
        assert list(summary.calibration.values()) == pytest.approx(LEVELS, abs=0.06)


def test_bad_quantiles_are_refused():
    cube, y = quantiles()
    with pytest.raises(HedgerowError, match="leave out `loss`"):
        run_quantiles(cube, y, "mean", loss="absolute")
    with pytest.raises(HedgerowError, match="likelihood"):
        run_quantiles(cube, y, "bma")
    percent = pl.DataFrame({"t": 1, "q": [0.5, 50.0], "team": "a", "value": 1.0, "y": 1.0})
    with pytest.raises(HedgerowError, match="column 'q', row 2: the level is 50"):
        replay.run(percent, "y", quantile_column="q", **LONG)
    model = ensemble.Ensemble(rule="mean", quantiles=LEVELS)
    for bad in (3.0, [1, 2], {0.3: 1}, [1, 2, 3, 4, np.inf], list("12345"), "12345"):
        with pytest.raises(HedgerowError, match="for each of the 5 levels"):
            model.forecast({"a": bad})
    assert model.forecast({"a": None, "b": [1, 2, None, 4, 5]}).value == {
        0.1: 1,
        0.25: 2,
        0.75: 4,
        0.9: 5,
    }


@pytest.mark.xdist_group("flu")
def test_it_beats_the_cdcs_ensemble_on_flusight(data):
    ratios = accuracy.flusight(data)
    assert len(ratios) == 4
    assert accuracy.geometric_mean(ratios) <= 0.93

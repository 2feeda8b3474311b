"""Times the river estimators and the learners beside their peers. It needs the `bench` extra."""

import numpy as np
import padasip
import vowpalwabbit
from river import ensemble as river_ensemble
from river import linear_model, optim
from sklearn.linear_model import SGDRegressor
from timing import PassThrough, as_pairs, best_time, forecasts, per_event

from hedgerow import ensemble, experts

FEATURES = 20
STEPS = np.geomspace(1e-4, 1e-2, 10).tolist()


def linear_data(rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, FEATURES))
    return X, X @ random.normal(size=FEATURES) + random.normal(size=rows)


def outside_forecasts(count):
    pairs = as_pairs(forecasts(200_000 // count, count))
    names = list(pairs[0][0])
    return (
        per_event(lambda: ensemble.Regressor(rule="mlpol"), pairs),
        per_event(lambda: river_ensemble.EWARegressor(map(PassThrough, names)), pairs),
    )


def ten_learners():
    X, y = linear_data(20_000)
    names = [f"x{i}" for i in range(FEATURES)]
    rows = [dict(zip(names, row, strict=True)) for row in X.tolist()]
    pairs = list(zip(rows, y.tolist(), strict=True))

    def ours():
        return ensemble.Regressor([experts.SGD(step=it) for it in STEPS], rule="mlpol")

    def theirs():
        models = [linear_model.LinearRegression(optim.SGD(it)) for it in STEPS]
        return river_ensemble.EWARegressor(models)

    return per_event(ours, pairs), per_event(theirs, pairs)


def one_pass(rows=1_000_000):
    X, y = linear_data(rows)
    peer = SGDRegressor(
        penalty=None, learning_rate="constant", eta0=0.002, max_iter=1, tol=None, shuffle=False
    )
    # scikit-learn halves the squared loss, so its step is twice ours.
    ours = best_time(lambda: experts.SGD(step=0.001).learn_many(X, y))
    return ours / rows, best_time(lambda: peer.fit(X, y)) / rows


def every_learner(rows=20_000):
    """Print the time for a row of each learner, per event and in a batch, and of its peers."""
    X, y = linear_data(rows)
    dicts = [dict(enumerate(row)) for row in X.tolist()]
    numbers, classes = (list(zip(dicts, it.tolist(), strict=True)) for it in (y, y > 0))
    print(f"\n{FEATURES} features, µs a row{'per event':>31}{'in a batch':>12}")

    def show(label, *seconds):
        print(f"{label:38}", *(f"{it * 1e6:11.3f}" if it else " " * 11 for it in seconds))

    for kind in (experts.SGD, experts.Logistic, experts.RLS, experts.Kalman, experts.KernelRidge):
        pairs, outcomes = (classes, y > 0) if kind is experts.Logistic else (numbers, y)
        batch = best_time(lambda kind=kind, outcomes=outcomes: kind().learn_many(X, outcomes), 2)
        show(f"hedgerow {kind.__name__}()", per_event(kind, pairs), batch / rows)
    for kind, pairs in [
        (linear_model.LinearRegression, numbers),
        (linear_model.LogisticRegression, classes),
        (linear_model.BayesianLinearRegression, numbers[:2000]),
    ]:
        show(f"river {kind.__name__}", per_event(kind, pairs))
    for kind, step in [(padasip.filters.FilterNLMS, 0.1), (padasip.filters.FilterRLS, 0.999)]:
        batch = best_time(lambda kind=kind, step=step: kind(FEATURES, step).run(y, X), 2)
        show(f"padasip {kind.__name__}", None, batch / rows)
    lines = [f"{it} | " + " ".join(f"{k}:{v}" for k, v in x.items()) for x, it in numbers]
    wabbit = vowpalwabbit.Workspace(quiet=True)
    both = best_time(lambda: [(wabbit.predict(it), wabbit.learn(it)) for it in lines], 2)
    show("Vowpal Wabbit, from ready-made text", both / rows)


def main():
    cases = [
        ("10 outside experts, per event", "EWARegressor", lambda: outside_forecasts(10)),
        ("100 outside experts, per event", "EWARegressor", lambda: outside_forecasts(100)),
        ("ten SGD learners, per event", "EWARegressor", ten_learners),
        ("one SGD learner, 1e6 × 20 array", "SGDRegressor", one_pass),
    ]
    for case, peer, measure in cases:
        ours, theirs = measure()
        times = f"{ours * 1e6:7.3f} µs a row; {peer} {theirs * 1e6:7.3f} µs"
        print(f"{case:32} {times}; {theirs / ours:4.1f} times as fast")


if __name__ == "__main__":
    main()
    every_learner()

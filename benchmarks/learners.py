"""Times the river estimators per event, and one SGD learner over an array, beside their peers."""

import numpy as np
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

"""Combines two pollsters with models that learn from three more, inside a river pipeline."""

import datetime

from river import compose, datasets, evaluate, linear_model, metrics, preprocessing

from hedgerow import ensemble, experts

POLLS = ["gallup", "ipsos"]
FEATURES = ["morning_consult", "rasmussen", "you_gov"]

# The outside forecasts go round the scaler, which would turn them into z-scores.
front = compose.Select(*POLLS) + (compose.Select(*FEATURES) | preprocessing.StandardScaler())
combined = ensemble.Regressor(
    [*POLLS, experts.RLS(forgetting=0.99), linear_model.LinearRegression(intercept_lr=0.1)],
    features=FEATURES,
)

error = evaluate.progressive_val_score(
    datasets.TrumpApproval(),
    front | combined,
    metrics.MAE(),
    moment=lambda x: datetime.date.fromordinal(x["ordinal_date"]),
    delay=datetime.timedelta(days=2),
)
print(error)
for name, weight in combined.weights.items():
    print(f"{name:18}{weight:7.3f}")

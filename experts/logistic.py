"""Logistic regression, and its hinge-loss cousin, by the same descent as `SGD`."""

from collections.abc import Hashable
from typing import Any

from river import base

from hedgerow.core.errors import HedgerowError
from hedgerow.experts.sgd import Descender, SGDState
from hedgerow.streams import batches


def is_binary(label: object) -> bool:
    """Tell whether a label is False, True, 0 or 1."""
    return label in (False, True)


class Logistic(Descender, base.Classifier):
    """A linear classifier that needs no scaler and no step size. It takes the settings of `SGD`.

    `loss` is "log" (the default) or "hinge". With labels other than False and True (or 0 and 1),
    each class gets a model of its own against the rest.

    >>> model = Logistic()
    >>> for size in [1, 900, 20, 700] * 10:
    ...     model.learn_one({"size": size}, size > 500)
    >>> model.predict_one({"size": 800})
    True
    """

    default_loss = "log"

    def _new_state(self) -> SGDState:
        state = super()._new_state()
        if not self.scored_by.labels:
            raise HedgerowError(f"loss={self.loss!r}: a classifier takes 'log' or 'hinge'.")
        state.squashes = True
        self._binary_labels: dict[Hashable, None] = {}
        self._classes: dict[Hashable, Logistic] = {}
        return state

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        if batches.is_missing(y) or not batches.one_weight(w):
            return
        if not self._classes and is_binary(y):
            super().learn_one(x, y, w)
            self._binary_labels[y] = None
            return
        self.bank.check(x)
        for label in (*self._binary_labels, y):
            if label not in self._classes:
                self._classes[label] = self.clone()
        for label, model in self._classes.items():
            model.learn_one(x, bool(label == y), w)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        labels = batches.as_column("y", y, len(X))
        distinct = batches.distinct_labels(labels)
        if self._classes or not all(map(is_binary, distinct)):
            batches.learn_row_by_row(self, X, labels, w)
        else:
            super().learn_many(X, y, w)
            self._binary_labels |= dict.fromkeys(distinct)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Return each class's probability; even odds before anything is learnt."""
        return self._chances(lambda model: model.forecast_one(x))

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of probabilities for each class."""
        return batches.like(X, self._chances(lambda model: model.forecast_many(X)))

    def predict_many(self, X: Any) -> Any:
        """Return each row's likeliest class."""
        return batches.like(X, batches.likeliest(self._chances(lambda it: it.forecast_many(X))))

    def _chances(self, forecast: Any) -> dict[Any, Any]:
        if not self._classes:
            chance = forecast(self)
            return {False: 1.0 - chance, True: chance}
        scores = {label: forecast(model) + 1e-300 for label, model in self._classes.items()}
        total = sum(scores.values())
        return {label: score / total for label, score in scores.items()}

"""The saved form of one `Ensemble`, as pydantic validates it. docs/formats.md describes it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from hedgerow.ensemble.codec import Value

Arrays = dict[str, bytes]
"""A state's fields by path, each as little-endian 64-bit floats."""


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")


class Expert(_Record):
    """One of: a key of x, one of our learners, or an outside model."""

    name: str
    column: str | None = None
    learner: str | None = None
    settings: dict[str, Value] = {}
    model: Value = None
    state: Arrays = {}


class Pending(_Record):
    """Forecasts that await outcomes, and that were issued while the engine had one size."""

    size: PositiveInt
    ids: list[Value]
    enrolled: list[NonNegativeInt]
    features: list[Value]
    shown: bytes
    tickets: Arrays


class Document(_Record):
    """Everything that an ensemble knows."""

    rule: dict[str, Any]
    loss: dict[str, Any] | None
    bounds: tuple[float | None, float | None] | None
    coverage: float | None
    quantiles: list[float] | None
    max_pending: PositiveInt
    features: list[Value] | None
    experts: list[Expert] | None
    names: list[Value]
    learnt_features: list[Value]
    state: Arrays
    pending: list[Pending]
    next_id: NonNegativeInt
    expired: NonNegativeInt
    failures: dict[str, tuple[NonNegativeInt, str]]
    pickled: bytes | None

"""What the river estimators share: they hold other models, which a clone must not inherit."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from river import base


class OfExperts(base.Estimator):
    """An estimator whose `experts` learn in place."""

    experts: Any

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return an untrained twin, with untrained experts; or, with attributes, a full copy."""
        if include_attributes and not new_params:
            return copy.deepcopy(self)
        params = {**self._get_params(), **(new_params or {})}
        experts = params["experts"]
        if isinstance(experts, Mapping):
            params["experts"] = {name: _fresh(it) for name, it in experts.items()}
        elif experts is not None and not isinstance(experts, str):
            params["experts"] = [_fresh(it) for it in experts]
        return super().clone(params, include_attributes)


def _fresh(expert: Any) -> Any:
    return expert.clone() if isinstance(expert, base.Base) else expert

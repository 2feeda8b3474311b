"""The base of the frozen, validated descriptions of rules and losses."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hedgerow.core.errors import HedgerowError, explain, listing


class Spec(BaseModel):
    """Settings that cannot change, with a one-line spelling: `name:key=value,key=value`.

    A family (rules, losses) declares its own `registry`. Each subclass that sets `name` joins it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]
    registry: ClassVar[dict[str, type[Any]]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" in vars(cls):
            cls.registry[cls.name] = cls

    @classmethod
    def parse(cls, text: Self | str | Mapping[str, Any]) -> Self:
        """Return the spec that `text` spells, or that a mapping with a "name" holds.

        A setting that is itself a mapping is spelt `key.entry=value`.
        """
        if isinstance(text, cls):
            return text
        family = cls.__name__.lower()
        values = dict(text) if isinstance(text, Mapping) else {}
        spelling = values.pop("name", text)
        if not isinstance(spelling, str):
            raise HedgerowError(f"{text!r} is not a {family}; pass an instance, or its name.")
        name, _, settings = spelling.partition(":")
        kind = {_plain(known): kind for known, kind in cls.registry.items()}.get(_plain(name))
        if kind is None:
            choices = listing(sorted(cls.registry), most=len(cls.registry))
            raise HedgerowError(f"unknown {family} {name!r}; choose from {choices}.")
        takes = f"{kind.name} takes {listing(kind.model_fields) or 'no settings'}"
        for setting in filter(None, settings.split(",")):
            key, equals, value = (part.strip() for part in setting.rpartition("="))
            if not equals:
                raise HedgerowError(f"{family} {text!r}: write key=value; {takes}.")
            key, dot, entry = key.partition(".")
            values[key] = {**values.get(key, {}), entry: value} if dot else value
        try:
            spec: Self = kind(**values)
        except ValidationError as error:
            raise HedgerowError(f"{family} {text!r}: {explain(error)}; {takes}.") from None
        return spec

    def __str__(self) -> str:
        settings = []
        for key, value in self.model_dump(exclude_defaults=True).items():
            if isinstance(value, dict):
                settings += [f"{key}.{entry}={number}" for entry, number in value.items()]
            elif isinstance(value, tuple):
                settings.append(f"{key}={'/'.join(map(str, value))}")
            else:
                settings.append(f"{key}={str(value).lower()}")
        return f"{self.name}:{','.join(settings)}" if settings else self.name

    def __hash__(self) -> int:
        return hash(self.name)  # a prior is a dict, which pydantic's own hash refuses


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "").replace("_", "")

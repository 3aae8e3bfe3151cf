"""Frozen records of numbers that compiled code reads as constants."""

from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

from numba import extending, typeof, types
from numba.core import imputils, typing

_Kind = TypeVar("_Kind", bound=type)


class _RecordType(types.Dummy):
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"{type(record).__qualname__}#{hash(record)}")


@dataclass_transform(frozen_default=True)
def constants(kind: _Kind) -> _Kind:
    """Make a frozen dataclass. A kernel that names a global instance has its fields compiled in."""
    extending.typeof_impl.register(kind)(lambda record, _: _RecordType(record))
    dataclass(frozen=True)(kind)
    return kind


extending.register_model(_RecordType)(extending.models.OpaqueModel)
imputils.lower_constant(_RecordType)(lambda context, *_: context.get_dummy_value())


@typing.templates.infer_getattr
class _Fields(typing.templates.AttributeTemplate):
    key = _RecordType

    def generic_resolve(self, kind: _RecordType, name: str) -> Any:  # type: ignore[override]
        return typeof(getattr(kind.record, name))


@imputils.lower_getattr_generic(_RecordType)
def _get(context: Any, builder: Any, kind: _RecordType, _: Any, name: str) -> Any:
    value = getattr(kind.record, name)
    return context.get_constant_generic(builder, typeof(value), value)

"""Writes FlatBuffers, for a machine that lacks their Python package."""

import struct
from typing import TypeAlias

import numpy as np

# A table's keys are its fields' numbers. An int fills four bytes, and since they are little-endian
# it also serves for a narrower field.
Table: TypeAlias = "dict[int, int | Object]"
Object: TypeAlias = "Table | list[Table] | np.ndarray | str"

_VECTOR_ALIGNMENT = 16


def serialize(root: Table, identifier: bytes) -> bytes:
    content = bytearray(4) + identifier
    _append_and_link(content, 0, root)
    return bytes(content)


def _append_and_link(content: bytearray, slot: int, value: Object) -> None:
    """Offsets only point forward, so each object follows the one that refers to it."""
    if isinstance(value, dict):
        position = _append_table(content, value)
    elif isinstance(value, list):
        position = _append_vector(content, len(value), bytes(4 * len(value)))
        for index, table in enumerate(value):
            _append_and_link(content, position + 4 + 4 * index, table)
    elif isinstance(value, str):
        position = _append_vector(content, len(value.encode()), value.encode() + b"\0")
    else:
        position = _append_vector(content, value.size, value.tobytes())
    struct.pack_into("<I", content, slot, position - slot)


def _append_vector(content: bytearray, count: int, elements: bytes) -> int:
    content += bytes(-(len(content) + 4) % _VECTOR_ALIGNMENT)
    position = len(content)
    content += struct.pack("<I", count) + elements
    return position


def _append_table(content: bytearray, table: Table) -> int:
    slots = {field: 4 + 4 * index for index, field in enumerate(table)}
    offsets = [slots.get(field, 0) for field in range(max(table, default=-1) + 1)]
    content += bytes(-len(content) % 4)
    vtable = len(content)
    content += struct.pack(
        f"<{2 + len(offsets)}H", 4 + 2 * len(offsets), 4 + 4 * len(table), *offsets
    )
    content += bytes(-len(content) % 4)
    position = len(content)
    content += struct.pack("<i", position - vtable) + bytes(4 * len(table))
    for field, value in table.items():
        if isinstance(value, int):
            struct.pack_into("<i", content, position + slots[field], value)
        else:
            _append_and_link(content, position + slots[field], value)
    return position

"""Writes small Paddle models in either form, without Paddle."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

# VarType.Type, and the JSON form's tag.
TYPES = {
    "bool": (0, "bool"),
    "int32": (2, "i32"),
    "int64": (3, "i64"),
    "float32": (5, "f32"),
    "uint8": (20, "ui8"),
    "bfloat16": (22, "bf16"),
}


@dataclass(frozen=True)
class Variable:
    name: str
    dtype: str = "float32"
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Setting:
    """An attribute in the protobuf form, which the JSON form makes a constant input."""

    value: float | list[int]


Operand = Variable | np.ndarray | Setting | list[Variable | np.ndarray] | None


@dataclass
class Operator:
    kind: str
    inputs: dict[str, Variable | list[Variable] | None]
    outputs: dict[str, Variable | list[Variable]]
    attributes: dict[str, Any]


def varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, Any]) -> bytes:
    """A protocol buffer. A list repeats its field."""
    encoded = b""
    for number, values in fields:
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                encoded += varint(number << 3) + varint(value)
            elif isinstance(value, float):
                encoded += varint(number << 3 | 5) + struct.pack("<f", value)
            else:
                data = value.encode() if isinstance(value, str) else value
                encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def tensor_type(dtype: str, shape: tuple[int, ...]) -> bytes:
    return message((1, TYPES[dtype][0]), (2, list(shape)))


def tensor_record(array: np.ndarray) -> bytes:
    description = tensor_type(array.dtype.name, array.shape)
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description + array.tobytes()


def as_list(value: Variable | list[Variable] | None) -> list[Variable]:
    return value if isinstance(value, list) else [value] if value else []


@dataclass
class Writer:
    """Where the forms spell a type or an attribute differently, it is given as "protobuf|json"."""

    is_json: bool = False
    # Whether arrays go into the program itself, which then needs no other file.
    inline: bool = False
    inputs: list[Variable] = field(default_factory=list)
    outputs: list[Variable] = field(default_factory=list)
    parameters: dict[Variable, np.ndarray] = field(default_factory=dict)
    operators: list[Operator] = field(default_factory=list)

    def input(self, shape: tuple[int, ...], dtype: str = "float32", name: str = "x") -> Variable:
        self.inputs.append(Variable(name, dtype, shape))
        return self.inputs[-1]

    def parameter(self, array: np.ndarray, name: str = "") -> Variable:
        if self.inline:
            return self.constant(array)
        # Counting down, so that the order in the file is not that of their use.
        variable = Variable(name or f"w_{99 - len(self.parameters)}", array.dtype.name, array.shape)
        self.parameters[variable] = array
        return variable

    def constant(self, array: np.ndarray) -> Variable:
        dtype = array.dtype.name
        attributes = {
            "shape": list(array.shape),
            "dtype": self.dtype(dtype),
            f"{dtype.replace('float', 'fp')}_values|values": array.ravel().tolist(),
        }
        return self.op("assign_value", {}, attributes, dtype=dtype)

    def dtype(self, name: str) -> int | str:
        """The value of an attribute that names a type."""
        return name if self.is_json else TYPES[name][0]

    def temporary(self, dtype: str = "float32", suffix: object = "") -> Variable:
        return Variable(f"tmp_{len(self.operators)}{suffix}", dtype)

    def op(
        self,
        kind: str,
        inputs: dict[str, Operand],
        attributes: dict[str, Any] | None = None,
        outputs: str | dict[str, Variable | list[Variable]] = "Out",
        dtype: str = "float32",
    ) -> Variable:
        """Takes the operands in the JSON form's order, and returns the first result."""
        attributes = dict(attributes or {})
        operands = {}
        for slot, given in inputs.items():
            if isinstance(given, Setting) and not self.is_json:
                attributes[slot] = given.value
            else:
                operands[slot] = self._variables(given)
        if isinstance(outputs, str):
            outputs = {outputs: self.temporary(dtype)}
        attributes = {self._spelling(name): value for name, value in attributes.items()}
        self.operators.append(Operator(self._spelling(kind), operands, outputs, attributes))
        return as_list(next(iter(outputs.values())))[0]

    def program(self) -> bytes:
        return JsonProgram(self).encode() if self.is_json else protobuf_program(self)

    def combined_parameters(self) -> bytes:
        in_order = sorted(self.parameters, key=lambda variable: variable.name)
        return b"".join(tensor_record(self.parameters[variable]) for variable in in_order)

    def save(self, folder: Path, program: str = "", parameters: str | None = "") -> Path:
        """Returns the program's file. With `parameters=None` each gets a file of its own."""
        path = folder / (program or ("inference.json" if self.is_json else "inference.pdmodel"))
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.program())
        if parameters is None:
            for variable, array in self.parameters.items():
                (folder / variable.name).parent.mkdir(exist_ok=True)
                (folder / variable.name).write_bytes(tensor_record(array))
        elif self.parameters:
            combined = folder / parameters if parameters else path.with_suffix(".pdiparams")
            combined.write_bytes(self.combined_parameters())
        return path

    def _spelling(self, names: str) -> str:
        return names.split("|")[-1 if self.is_json else 0]

    def _variables(self, given: Operand) -> Any:  # noqa: ANN401
        if isinstance(given, list):
            return [self._variables(part) for part in given]
        if isinstance(given, np.ndarray):
            return self.parameter(given)
        if not isinstance(given, Setting):
            return given
        if isinstance(given.value, list):
            return self.op("full_int_array", {}, {"value": given.value, "dtype": "int64"})
        dtype = "float32" if isinstance(given.value, float) else "int32"
        return self.op("full", {}, {"shape": [1], "value": float(given.value), "dtype": dtype})


def protobuf_attribute(name: str, value: object) -> bytes:
    # For each kind of value, its AttrType and its field.
    if isinstance(value, list):
        kind, number = (4, 7) if value and isinstance(value[0], float) else (11, 15)
    elif isinstance(value, Variable):
        kind, number, value = 13, 17, value.name
    else:
        kind, number = {int: (0, 3), float: (1, 4), str: (2, 5), bool: (6, 10)}[type(value)]
    return message((1, name), (2, kind), (number, value))


def protobuf_program(model: Writer) -> bytes:
    feed, fetch = Variable("feed"), Variable("fetch")
    operators = [
        *(
            Operator("feed", {"X": feed}, {"Out": x}, {"col": i})
            for i, x in enumerate(model.inputs)
        ),
        *model.operators,
    ]
    for i, y in enumerate(model.outputs):
        operators.append(Operator("fetch", {"X": y}, {"Out": fetch}, {"col": i}))
    declared = {feed: message((1, 9)), fetch: message((1, 10))}
    used = [as_list(slot) for op in operators for slot in (op.inputs | op.outputs).values()]
    for variable in [*model.parameters, *(variable for slot in used for variable in slot)]:
        dense = message((1, tensor_type(variable.dtype, variable.shape)))
        declared.setdefault(variable, message((1, 7), (3, dense)))
    persistable = {feed, fetch, *model.parameters}
    variables = [message((1, v.name), (2, t), (3, v in persistable)) for v, t in declared.items()]

    def slots(given: dict[str, Any]) -> list[bytes]:
        return [message((1, k), (2, [v.name for v in as_list(s)])) for k, s in given.items()]

    def encode(op: Operator) -> bytes:
        attributes = [protobuf_attribute(*item) for item in op.attributes.items()]
        return message((1, slots(op.inputs)), (2, slots(op.outputs)), (3, op.kind), (4, attributes))

    return message((1, message((1, 0), (2, -1), (3, variables), (4, list(map(encode, operators))))))


def json_value(value: object) -> dict[str, Any]:
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [json_value(element) for element in value]}
    if isinstance(value, float) and np.isinf(value):
        return {"#": "0.a_f64", "VD": "INF" if value > 0 else "-INF"}
    tag = {int: "i32", float: "f32", str: "str", bool: "bool"}[type(value)]
    return {"#": f"0.a_{tag}", "D": value}


def json_type(value: Variable | list[Variable]) -> dict[str, Any]:
    if isinstance(value, list):
        return {"#": "0.t_vec", "D": [json_type(part) for part in value]}
    element = {"#": f"0.t_{TYPES[value.dtype][1]}"}
    return {"#": "0.t_dtensor", "D": [element, list(value.shape), "NCHW", [], 0]}


class JsonProgram:
    def __init__(self, model: Writer) -> None:
        self.ops: list[dict[str, Any]] = []
        self.numbers: dict[Variable | None, int] = {None: 0}
        self.count = 0
        for variable in model.parameters:
            result = self.define(variable)
            self.ops.append({"#": "p", "A": [0, 1, 1, variable.name], "O": result, "OA": [1, 0, 1]})
        for variable in model.inputs:
            self.add("1.data", [], [variable], {"name": variable.name})
        for op in model.operators:
            operands = [self.number(slot) for slot in op.inputs.values()]
            results = self.add(f"1.{op.kind}", operands, list(op.outputs.values()), op.attributes)
            for number, slot in zip(results, op.outputs.values(), strict=True):
                if isinstance(slot, list):
                    self.add("0.split", [number], slot, {})
        for i, variable in enumerate(model.outputs):
            attributes = {"name": f"fetch_name_{i}", "col": i}
            self.add("1.fetch", [self.number(variable)], [Variable("fetch")], attributes)

    def define(self, value: Variable | list[Variable]) -> dict[str, Any]:
        self.count += 1
        if isinstance(value, Variable):
            self.numbers[value] = self.count
        return {"%": self.count, "TT": json_type(value)}

    def number(self, slot: Variable | list[Variable] | None) -> int:
        if not isinstance(slot, list):
            return self.numbers[slot]
        return self.add("0.combine", [self.numbers[part] for part in slot], [slot], {})[0]

    def add(self, kind: str, inputs: list[int], outputs: list, attributes: dict) -> list[int]:
        results = [self.define(output) for output in outputs]
        listed = [{"AT": json_value(value), "N": name} for name, value in attributes.items()]
        self.ops.append({"#": kind, "A": listed, "I": [{"%": i} for i in inputs], "O": results})
        return [result["%"] for result in results]

    def encode(self) -> bytes:
        block = {"#": "block_0", "args": [], "ops": self.ops}
        program = {"regions": [{"#": "region_0", "blocks": [block]}]}
        whole = {"base_code": {"magic": "pir", "version": 1}, "program": program}
        return json.dumps(whole, separators=(",", ":")).encode()

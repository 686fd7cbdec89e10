"""The onnx package's node tests, rewritten for each version of their operator in `onnx.defs`."""

import functools
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper
from onnx.reference import ReferenceEvaluator

from formats.onnx.node_cases import NodeCase, numeric_cases

OLDEST_OPSET = 7
Option = defs.OpSchema.FormalParameterOption

# The attributes that became inputs of another name.
FORMER_NAMES = {"constant_value": "value", "K": "k"}
# Values that were spelled differently before an opset.
FORMER_TEXTS = {("GridSample", 16): {b"linear": b"bilinear", b"cubic": b"bicubic"}}
# Operators that take over the tests of the one that replaced them.
SUCCESSORS = {"Scatter": "ScatterElements"}


@dataclass(frozen=True)
class Call:
    """One operator with its operands. An input that is left out is None."""

    name: str
    type: str
    opset: int
    inputs: list[np.ndarray | None]
    attributes: dict[str, Any]
    output_count: int = 1

    def model(self) -> onnx.ModelProto:
        names = ["" if value is None else f"x{i}" for i, value in enumerate(self.inputs)]
        outputs = [f"y{i}" for i in range(self.output_count)]
        domain, _, kind = self.type.rpartition(".")
        node = helper.make_node(kind, names, outputs, domain=domain)
        for name, value in self.attributes.items():
            is_encoded = isinstance(value, onnx.AttributeProto)
            node.attribute.append(value if is_encoded else helper.make_attribute(name, value))
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in zip(names, self.inputs, strict=True)
            if x is not None
        ]
        graph = helper.make_graph(
            [node], "g", ports, [onnx.ValueInfoProto(name=y) for y in outputs]
        )
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=imports)

    @property
    def arrays(self) -> list[np.ndarray]:
        return [value for value in self.inputs if value is not None]

    def by_definition(self) -> list[np.ndarray]:
        """The results of the onnx package's reference evaluator."""
        model = self.model()
        names = (port.name for port in model.graph.input)
        with warnings.catch_warnings(action="ignore"):  # Some cases overflow on purpose.
            return ReferenceEvaluator(model).run(None, dict(zip(names, self.arrays, strict=True)))


def versions() -> Iterator[tuple[defs.OpSchema, int]]:
    """Each version that a model of opset 7 or later can use, with the first such opset."""
    for schema in defs.get_all_schemas_with_history():
        opset = max(schema.since_version, OLDEST_OPSET)
        if schema.domain != "":
            continue
        if defs.get_schema(schema.name, opset).since_version == schema.since_version:
            yield schema, opset


@functools.cache
def _cases_by_operator() -> dict[str, list[NodeCase]]:
    found = defaultdict(list)
    for case in numeric_cases():
        if len(case.model.graph.node) == 1 and "expanded" not in case.name:
            found[case.model.graph.node[0].op_type].append(case)
    return found


def _formal(parameters: list[Any], position: int) -> Any:  # noqa: ANN401
    """None past the end, unless the last parameter repeats."""
    if position < len(parameters):
        return parameters[position]
    return parameters[-1] if parameters and parameters[-1].option == Option.Variadic else None


def _allows(schema: defs.OpSchema, formal: Any, value: np.ndarray) -> bool:  # noqa: ANN401
    constraints = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    kind = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(value.dtype)).lower()
    return f"tensor({kind})" in constraints.get(formal.type_str, [formal.type_str])


def defaults_of(schema: defs.OpSchema) -> dict[str, Any]:
    return {
        name: attribute.default_value
        for name, attribute in schema.attributes.items()
        if attribute.default_value.type
    }


def _attributes_for(
    schema: defs.OpSchema, own: defs.OpSchema, node: onnx.NodeProto
) -> dict[str, Any] | None:
    """The version's defaults, written out, and the node's own attributes."""
    attributes = defaults_of(schema)
    spellings = FORMER_TEXTS.get((schema.name, schema.since_version), {})
    for given in node.attribute:
        if given.name in schema.attributes:
            # A version's description of this attribute lists the choices that it has.
            choices = schema.attributes[given.name].description
            if given.name == "reduction" and given.s.decode() not in choices:
                return None
            attributes[given.name] = spellings.get(given.s, given)
        elif given != own.attributes[given.name].default_value:
            return None
    return attributes


def _rewrite(case: NodeCase, schema: defs.OpSchema, opset: int) -> Call | None:
    """None where the version lacks something that the case uses."""
    (node,) = case.model.graph.node
    own = defs.get_schema(node.op_type, case.model.opset_import[0].version)
    attributes = _attributes_for(schema, own, node)
    if attributes is None or _formal(schema.outputs, len(node.output) - 1) is None:
        return None
    values = dict(zip((port.name for port in case.model.graph.input), case.inputs, strict=True))
    inputs = []
    for position, value in enumerate(map(values.get, node.input)):
        name = _formal(own.inputs, position).name
        former = schema.attributes.get(FORMER_NAMES.get(name, name))
        formal = _formal(schema.inputs, position)
        if value is not None and former is not None and value.size:
            is_list = former.type.name.endswith("S")
            numbers = value.astype(float if "FLOAT" in former.type.name else int).ravel().tolist()
            attributes[former.name] = numbers if is_list else numbers[0]
        elif formal is not None and value is None and formal.option == Option.Single:
            inputs.append(np.float32([]))  # As exporters wrote the unused inputs of Resize.
        elif formal is not None and (value is None or _allows(schema, formal, value)):
            inputs.append(value)
        elif value is not None:
            return None
    required = {name for name, attribute in schema.attributes.items() if attribute.required}
    if len(inputs) < schema.min_input or not required <= attributes.keys():
        return None
    return Call(case.name, schema.name, opset, inputs, attributes, len(node.output))


def calls_of(schema: defs.OpSchema, opset: int) -> Iterator[Call]:
    """From each node test of the operator that the version can express."""
    for case in _cases_by_operator()[SUCCESSORS.get(schema.name, schema.name)]:
        if call := _rewrite(case, schema, opset):
            yield call

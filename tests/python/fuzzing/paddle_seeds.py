"""Paddle models in both forms, one for each result of the operator cases."""

from collections.abc import Iterator
from dataclasses import replace

from formats.paddle.cases import CASES, SHAPES, build, sample
from formats.paddle.writer import Variable, Writer, as_list


def only(model: Writer, output: Variable) -> Writer:
    """The part of the model that makes one output."""
    needed, operators = {output}, []
    for op in reversed(model.operators):
        if any(needed.intersection(as_list(slot)) for slot in op.outputs.values()):
            operators.insert(0, op)
            needed.update(*map(as_list, op.inputs.values()))
            needed.update(v for v in op.attributes.values() if isinstance(v, Variable))
    parameters = {key: value for key, value in model.parameters.items() if key in needed}
    return replace(model, outputs=[output], operators=operators, parameters=parameters)


def models(inline: bool) -> Iterator[Writer]:
    for key in CASES:
        model, _ = build(key, sample(*SHAPES[0]), SHAPES[0] if inline else None, inline=inline)
        yield from (only(model, output) for output in model.outputs)


def seeds() -> Iterator[bytes]:
    """Programs that need no other file. Their shapes are fixed, so that a run has work to do."""
    return (model.program() for model in models(inline=True))


def with_parameters() -> Iterator[bytes]:
    for model in models(inline=False):
        program = model.program()
        yield len(program).to_bytes(2, "little") + program + model.combined_parameters()

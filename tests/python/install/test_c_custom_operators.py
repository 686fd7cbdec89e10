"""A custom operator through the C interface, from a C program."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from formats.tflite.writer import ModelWriter, TensorType
from install.support import Installation

PROGRAM = r"""
#include <ferrule/ferrule.h>
#include <stdio.h>
#include <string.h>

/* Adds the user's number and the first byte of the options, or fails for a 0 there. */
static const char* shift(const ferrule_custom_call* call, ferrule_custom_results* results) {
  const ferrule_tensor* x = call->inputs[0];
  const unsigned char amount = *(const unsigned char*)call->options;
  void* y;
  if (ferrule_custom_results_add(results, FERRULE_FLOAT32, x->shape, x->rank, &y)) return "no room";
  if (y == NULL) return NULL;
  if (amount == 0) return "nothing to add";
  for (size_t i = 0; i < x->byte_size / sizeof(float); ++i)
    ((float*)y)[i] = ((const float*)x->data)[i] + amount + *(float*)call->user_data;
  return NULL;
}

int main(int count, char** arguments) {
  float half = 0.5f, x[2] = {1, 2};
  ferrule_load_options* options;
  ferrule_model* model;
  ferrule_program* program;
  ferrule_execution* execution;
  const ferrule_tensor* y;
  ferrule_custom_function shapes = count > 2 ? shift : NULL;
  if (ferrule_load_options_create(&options) ||
      ferrule_load_options_add_custom_operator(options, "Shift", shift, shapes, &half) ||
      ferrule_model_load_with_options(arguments[1], options, &model) ||
      ferrule_model_compile(model, NULL, &program) || ferrule_program_output(program, 0, &y))
    return puts(ferrule_last_error());
  printf("%s ", y->is_dynamic ? "dynamic" : "static");
  if (ferrule_execution_create(program, NULL, &execution) ||
      ferrule_execution_set_input(execution, 0, x, sizeof x) || ferrule_execution_run(execution) ||
      ferrule_execution_output(execution, 0, &y))
    return puts(ferrule_last_error());
  printf("%g %g\n", ((const float*)y->data)[0], ((const float*)y->data)[1]);
}
"""


@pytest.mark.parametrize(
    ("amount", "flags", "expected"),
    [
        (10, ["shapes"], "static -11.5 -12.5"),
        (10, [], "dynamic -11.5 -12.5"),
        (0, ["shapes"], 'the custom operator "Shift" failed: nothing to add'),
    ],
)
def test_a_custom_operator(
    installed: Installation, tmp_path: Path, amount: int, flags: list[str], expected: str
) -> None:
    model = ModelWriter()
    x = model.input(np.float32, [2])
    model.output(
        model.op(
            "NEG", model.custom_op("Shift", [x], [TensorType(np.float32, [2])], bytes([amount]))
        )
    )
    (tmp_path / "main.c").write_text(PROGRAM)
    linking = [f"-I{installed.prefix}/include", f"-L{installed.lib}", f"-Wl,-rpath,{installed.lib}"]
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Werror", "main.c", *linking, "-lferrule"],
        cwd=tmp_path,
        check=True,
    )
    result = subprocess.run(
        [tmp_path / "a.out", model.save(tmp_path / "model.tflite"), *flags],
        capture_output=True,
        text=True,
    )
    assert expected in result.stdout

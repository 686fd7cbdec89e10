"""Saves the test models with Paddle, and what its predictor makes of them.

Usage: python -m formats.paddle.real FOLDER [NAME...]

Each model is FOLDER/NAME/, where `run_<i>.npz` holds an input and the outputs. Paddle 3 writes
JSON, or .pdmodel with FLAGS_enable_pir_api=0; Paddle 2 writes .pdmodel.
"""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import paddle
from paddle import inference, nn, static

from formats.paddle.real import operators
from formats.paddle.real.first_operators import first_operators
from formats.paddle.real.networks import NETWORKS, Shape

IS_JSON = paddle.framework.use_pir_api()
PROGRAM = "inference.json" if IS_JSON else "inference.pdmodel"


def sample(shape: Shape) -> np.ndarray:
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def settle_batch_norms(network: nn.Layer, shape: Shape) -> None:
    """Gives each the statistics of real activations, so that the signal reaches the output."""
    rng = np.random.default_rng(0)
    norms = [layer for layer in network.sublayers() if hasattr(layer, "_variance")]
    for norm in norms:
        norm._momentum = 0.0
        norm.weight.set_value(rng.uniform(0.5, 1.5, norm.weight.shape).astype(np.float32))
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            parameter.set_value(rng.normal(0, 0.2, parameter.shape).astype(np.float32))
    with paddle.no_grad():
        network(paddle.to_tensor(sample((4, *shape[1:]))))
    # Four samples of a 1x1 image can have next to no variance.
    for norm in norms:
        norm._variance.set_value(norm._variance + 0.2 * norm._variance.mean())
    network.eval()


def record_runs(folder: Path, shapes: Sequence[Shape], *files: Path) -> None:
    files = files or (folder / PROGRAM, folder / "inference.pdiparams")
    config = inference.Config(*map(str, files))
    config.disable_glog_info()
    if IS_JSON:
        config.disable_onednn()
    config.switch_ir_optim(False)
    predictor = inference.create_predictor(config)
    for number, shape in enumerate(shapes):
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(sample(shape))
        predictor.run()
        handles = map(predictor.get_output_handle, predictor.get_output_names())
        outputs = {f"output_{i}": handle.copy_to_cpu() for i, handle in enumerate(handles)}
        np.savez(folder / f"run_{number}.npz", input=sample(shape), **outputs)


def save_network(folder: Path, network: nn.Layer, declared: Shape, shapes: list[Shape]) -> None:
    settle_batch_norms(network, shapes[0])
    spec = [static.InputSpec(declared, "float32", "x")]
    traced = paddle.jit.to_static(network, input_spec=spec, full_graph=True)
    paddle.jit.save(traced, str(folder / "inference"))
    record_runs(folder, shapes)


def save_case(folder: Path, case: operators.Case) -> None:
    program, startup = static.Program(), static.Program()
    executor = static.Executor(paddle.CPUPlace())
    with static.program_guard(program, startup):
        x = static.data("x", operators.DECLARED)
        # Every case gets a parameter, since Paddle's predictor wants a file of them.
        results = case(x + operators.weights(1) * 0.125)
        executor.run(startup)
        static.save_inference_model(str(folder / "inference"), [x], results, executor)
    record_runs(folder, operators.SHAPES)


def record_operator_9(folder: Path, resnet: nn.Layer, shape: Shape) -> None:
    """The stem has four operators. The first block has five more, and then its sum."""
    block = resnet.layer1[0]
    stem = resnet.maxpool(resnet.relu(resnet.bn1(resnet.conv1(paddle.to_tensor(sample(shape))))))
    branch = block.bn2(block.conv2(block.relu(block.bn1(block.conv1(stem)))))
    np.save(folder / "op_9.npy", (branch + stem).numpy())


def save_old_folders(source: Path, shape: Shape) -> None:
    """The layouts of Paddle 1: `__model__`, with a file for each parameter or one for all."""
    executor = static.Executor(paddle.CPUPlace())
    program, _, _ = static.load_inference_model(str(source / "inference"), executor)
    for name, combined in (("separate", None), ("combined", "__params__"), ("params", "params")):
        folder = source.with_name(f"{source.name}_{name}")
        static.save_vars(
            executor, str(folder), program, predicate=static.io.is_persistable, filename=combined
        )
        shutil.copy(source / PROGRAM, folder / "__model__")
        shutil.copy(source / "op_9.npy", folder)
        files = (folder / "__model__", folder / combined) if combined else (folder,)
        record_runs(folder, [shape], *files)


def main() -> None:
    folder = Path(sys.argv[1])
    cases = operators.CASES | ({} if IS_JSON else {"first_operators": first_operators})
    wanted = sys.argv[2:] or [*NETWORKS, *cases]
    for name, (build, declared, shapes) in NETWORKS.items():
        if name in wanted:
            paddle.seed(0)
            network = build()
            save_network(folder / name, network, declared, shapes)
            if name == "resnet18":
                record_operator_9(folder / name, network, declared)
    paddle.enable_static()
    for name in filter(cases.__contains__, wanted):
        save_case(folder / name, cases[name])
    if "resnet18" in wanted and not IS_JSON:
        save_old_folders(folder / "resnet18", NETWORKS["resnet18"][1])


if __name__ == "__main__":
    main()

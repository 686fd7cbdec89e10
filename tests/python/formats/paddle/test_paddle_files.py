"""Finding a Paddle model's files, and refusing those that are not whole."""

import json
import random
import struct
from pathlib import Path

import numpy as np
import pytest

import ferrule as package
from formats.paddle.cases import sample, small_network
from formats.paddle.support import assert_close, both_forms, refusal
from formats.paddle.writer import Variable, Writer, tensor_record
from harness import Ferrule

LAYOUTS = [
    (True, "inference.json", ""),
    (False, "model.v2.pdmodel", ""),
    (False, "__model__", None),
    (False, "__model__", "__params__"),
    (False, "__model__", "params"),
    (False, "model", "params"),
]


@pytest.mark.parametrize(("is_json", "program", "parameters"), LAYOUTS)
def test_a_model_is_its_file_or_its_folder(
    ferrule: Ferrule, tmp_path: Path, is_json: bool, program: str, parameters: str | None
) -> None:
    model, value, results = small_network(is_json)
    path = model.save(tmp_path, program, parameters)
    for other in ("config.json", "._inference.pdmodel", "inference.pdiparams.info"):
        (tmp_path / other).write_text("{}")
    for given in (path, tmp_path):
        assert_close(ferrule.run(given, [value]), results[-1:], 1e-6)
    assert ferrule.call("run", program, "random", cwd=tmp_path).returncode == 0


@both_forms
def test_the_content_tells_the_form(ferrule: Ferrule, tmp_path: Path, is_json: bool) -> None:
    model, value, results = small_network(is_json)
    path = model.save(tmp_path, "model.onnx")
    if is_json:
        # As an editor on Windows would save it.
        text = json.dumps(json.loads(path.read_bytes()), indent=2)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_close(ferrule.run(path, [value]), results[-1:], 1e-6)


def test_a_folder_must_have_one_model(ferrule: Ferrule, tmp_path: Path) -> None:
    assert "no Paddle model" in refusal(ferrule, tmp_path)
    for is_json in (False, True):
        small_network(is_json)[0].save(tmp_path)
    assert '"inference.json", "inference.pdmodel"' in refusal(ferrule, tmp_path)
    assert "parameters of a Paddle model" in refusal(ferrule, tmp_path / "inference.pdiparams")


@both_forms
def test_bytes_have_no_parameters(is_json: bool) -> None:
    with pytest.raises(package.Error, match="cannot be loaded from bytes"):
        package.load(small_network(is_json)[0].program())
    model, value, results = small_network(is_json, inline=True)
    assert_close(package.load(model.program()).compile()(value), results[-1:], 1e-6)


def one_parameter(name: str, value: np.ndarray) -> Writer:
    model = Writer()
    weight = model.op("cast", {"X": model.parameter(value, name)}, {"out_dtype": 5})
    model.outputs = [model.op("elementwise_add", {"X": model.input((3,)), "Y": weight})]
    return model


def test_names_stay_inside_the_folder(ferrule: Ferrule, tmp_path: Path) -> None:
    folder, outside, value = tmp_path / "model", tmp_path / "outside", sample(3)
    outside.write_bytes(tensor_record(value))
    one_parameter("layer/w", value).save(folder, "__model__", None)
    assert_close(ferrule.run(folder, [value]), [2 * value], 0)
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    for name in ("../outside", "layer/../../outside", str(outside), "link", "up/outside", "a\0b"):
        (folder / "__model__").write_bytes(one_parameter(name, value).program())
        assert "leads out of the model's folder" in refusal(ferrule, folder), name


def test_a_cache_of_links_is_followed(ferrule: Ferrule, tmp_path: Path) -> None:
    """Model hubs keep each file under its hash, and link to it by name."""
    model, value, results = small_network(is_json=True)
    (tmp_path / "snapshot").mkdir()
    for suffix, content in (("json", model.program()), ("pdiparams", model.combined_parameters())):
        (tmp_path / str(len(content))).write_bytes(content)
        (tmp_path / f"snapshot/inference.{suffix}").symlink_to(f"../{len(content)}")
    assert_close(ferrule.run(tmp_path / "snapshot", [value]), results[-1:], 1e-6)


def test_sequence_offsets_are_skipped_and_bools_tidied(ferrule: Ferrule, tmp_path: Path) -> None:
    path = one_parameter("w", np.ones(3, bool)).save(tmp_path)
    record = tensor_record(np.uint8([0, 1, 200]).view(bool))
    offsets = struct.pack("<4Q", 1, 16, 0, 3)
    path.with_suffix(".pdiparams").write_bytes(record[:4] + offsets + record[12:])
    assert ferrule.run(path, [np.zeros(3, np.float32)])[0].tolist() == [0, 1, 1]


RECORD = tensor_record(sample(3))
BAD_PARAMETERS = {
    'put "inference.pdiparams" beside it': None,
    "float32[3] in the model and float32[1, 3]": tensor_record(sample(1, 3)),
    "float32[3] in the model and int32[3]": tensor_record(np.int32([1, 2, 3])),
    "bytes more than": RECORD * 2,
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "not one that Paddle saved for inference": b"\x80\x04\x95 a pickle from paddle.save",
    "truncated": RECORD[:4] + struct.pack("<Q", 2**64 - 1) + bytes(64),
}


@pytest.mark.parametrize("clue", BAD_PARAMETERS)
def test_bad_parameters_are_named(ferrule: Ferrule, tmp_path: Path, clue: str) -> None:
    path = tmp_path / "inference.pdmodel"
    path.write_bytes(one_parameter("w", sample(3)).program())
    if content := BAD_PARAMETERS[clue]:
        path.with_suffix(".pdiparams").write_bytes(content)
    assert clue in refusal(ferrule, path)


def test_inconsistent_programs_are_named(ferrule: Ferrule, tmp_path: Path) -> None:
    model = Writer()
    y = model.op("relu", {"X": Variable("nowhere")})
    assert "save it for inference" in refusal(ferrule, model.save(tmp_path))
    model.outputs = [y]
    assert '"nowhere" is read' in refusal(ferrule, model.save(tmp_path))
    model, _, _ = small_network(is_json=False)
    model.operators[0].attributes["strides"] = [1, 1, 1]
    assert "operator 0 (conv2d): strides must be 2" in refusal(ferrule, model.save(tmp_path))


def test_small_files_cannot_ask_for_much(ferrule: Ferrule, tmp_path: Path) -> None:
    path = tmp_path / "deep.json"
    path.write_text('{"base_code": ' + "[" * 100_000 + "]" * 100_000 + "}")
    assert "nested deeper than the limit" in refusal(ferrule, path)

    model = Writer()
    model.outputs = [model.op("fill_constant", {}, {"shape": [2**30], "value": 1.0})]
    assert "over the limit" in refusal(ferrule, model.save(tmp_path))

    model = Writer(is_json=True)
    model.outputs = [model.op("add_n", {"X": [model.input((1,))] * 2000})]
    whole = json.loads(model.program())
    ops = whole["program"]["regions"][0]["blocks"][0]["ops"]
    ops[2:3] *= 2000
    path.write_text(json.dumps(whole))
    assert "more operands than the file has bytes" in refusal(ferrule, path)


@both_forms
def test_every_truncation(tmp_path: Path, is_json: bool) -> None:
    path = small_network(is_json)[0].save(tmp_path)
    for file in (path, path.with_suffix(".pdiparams")):
        whole = file.read_bytes()
        for size in range(len(whole)):
            file.write_bytes(whole[:size])
            # The shortest starts do not yet tell the format.
            with pytest.raises(package.Error, match="truncated" if size > 12 else None):
                package.load(path)
        file.write_bytes(whole)


@both_forms
@pytest.mark.parametrize(
    "trials", [1500, pytest.param(30_000, marks=pytest.mark.full(target="damage"))]
)
def test_damage_never_crashes(tmp_path: Path, is_json: bool, trials: int) -> None:
    model, value, _ = small_network(is_json)
    path = model.save(tmp_path)
    files = {file: file.read_bytes() for file in (path, path.with_suffix(".pdiparams"))}
    ran = 0
    for trial in range(trials):
        rng = random.Random(trial)
        (file,) = rng.choices(list(files), (4, 1))
        damaged = bytearray(files[file])
        for offset in rng.sample(range(len(damaged)), rng.randint(1, 2)):
            # Most other bytes would only break the syntax of JSON.
            damaged[offset] = rng.choice((rng.randrange(256), rng.choice(b"-0123456789")))
        file.write_bytes(damaged)
        try:
            package.load(path).compile(threads=1, max_memory=2**24)(value)
            ran += 1
        except package.Error as error:
            assert str(error), trial
        file.write_bytes(files[file])
    assert trials / 20 < ran < trials / 2

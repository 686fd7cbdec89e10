"""The JavaScript package in Node, and the example page in Chromium."""

import gzip
import json
import re
import threading
from collections.abc import Callable, Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import pytest

from api import support
from formats.onnx.models import parse
from formats.paddle.writer import Writer
from harness import ROOT, Ferrule
from systems.browser import Browser
from systems.support import BUILD, ZOO, succeed, time_ratio

pytestmark = pytest.mark.full(target="web")
PACKAGE = BUILD / "web"
Drop = Callable[..., str]

DROP = """
const transfer = new DataTransfer();
for (const name of %s) {
  const blob = await (await fetch(name)).blob();
  transfer.items.add(new File([blob], name, { type: blob.type }));
}
document.dispatchEvent(new DragEvent("drop", { dataTransfer: transfer }));
while (document.getElementById("status").textContent === "Working…") {
  await new Promise((wake) => setTimeout(wake, 100));
}
return document.body.innerText;
"""


def test_the_package_in_node(tmp_path: Path) -> None:
    (tmp_path / "affine.tflite").write_bytes(support.affine(free_rows=True))
    for make in (support.counter, support.three_outputs, support.positives):
        (tmp_path / f"{make.__name__}.tflite").write_bytes(make())
    table = {"table": np.arange(400, dtype=np.float32).reshape(200, 2)}
    model = parse("g (int64[N] ids) => (float[N, 2] y) { y = Gather(table, ids) }", weights=table)
    onnx.save(model, tmp_path / "whole.onnx")
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    paddle = Writer(is_json=True)
    inputs = {"X": paddle.input((-1, 2)), "Y": np.float32([10, 20])}
    paddle.outputs.append(paddle.op("elementwise_add|add", inputs))
    paddle.save(tmp_path)
    succeed("node", ROOT / "tests/systems/package_test.mjs", PACKAGE / "ferrule.mjs", tmp_path)


def test_it_is_under_1500_kilobytes_compressed() -> None:
    files = ("engine.wasm", "engine.mjs", "ferrule.mjs")
    assert sum(len(gzip.compress((PACKAGE / name).read_bytes())) for name in files) < 1_500_000


@pytest.fixture
def drop(tmp_path: Path) -> Iterator[Drop]:
    """Drops files on the example page, which a plain server gives, and returns the page's text."""
    for name in ("index.html", "classify.mjs", "ferrule.mjs", "engine.mjs", "engine.wasm"):
        (tmp_path / name).symlink_to(PACKAGE / name)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever).start()
    browser = Browser(tmp_path / "profile")

    def drop_files(*files: Path) -> str:
        for file in files:
            if not (tmp_path / file.name).exists():
                (tmp_path / file.name).symlink_to(file)
        return browser.evaluate(DROP % json.dumps([file.name for file in files]))

    try:
        browser.open(f"http://127.0.0.1:{server.server_port}/")
        yield drop_files
    finally:
        browser.close()
        server.shutdown()
        server.server_close()


def test_the_page_names_what_is_in_a_photo(drop: Drop, corpus: Path) -> None:
    assert "Waiting for a photo" in drop(corpus / "mobilenet_v2_224_uint8/model.tflite")
    text = drop(corpus / "images/grace_hopper.jpg", corpus / "images/imagenet_labels.txt")
    assert re.search(r"1 to 1\nmilitary uniform\t", text), text
    assert re.search(r"One run takes [\d.]+ ms", text)
    text = drop(support.FLOAT_MODEL, support.EXAMPLE / "images/bag.png")
    assert "1001 labels for 10 classes" in text
    assert "0 to 1\nbag\t" in drop(support.EXAMPLE / "labels.txt").lower()


def test_the_page_shows_errors_and_labels_as_text(drop: Drop, tmp_path: Path) -> None:
    (tmp_path / "page.tflite").write_text("<!doctype html><title>Download</title>")
    assert "it looks like an HTML or XML page" in drop(tmp_path / "page.tflite")
    (tmp_path / "labels.txt").write_text("<b>bold</b>\r\n" * 10, "utf-8-sig")
    photo = support.EXAMPLE / "images/bag.png"
    assert "\n<b>bold</b>\t" in drop(support.INT8_MODEL, photo, tmp_path / "labels.txt")


@pytest.mark.parametrize("numbers", ["f32", "int8"])
def test_it_is_within_twice_the_time_of_sse4(
    drop: Drop, ferrule: Ferrule, corpus: Path, numbers: str
) -> None:
    model, photo = ZOO / f"mobilenet_v2_{numbers}.tflite", corpus / "images/cat.jpg"
    drop(model, photo)
    bench = ("bench", model, "--isa", "sse4", "--threads", 1, "--runs", 40)
    ratio = time_ratio(
        lambda: float(re.search(r"takes ([\d.]+) ms", drop(photo))[1]),
        lambda: ferrule.json(*bench)["results"][0]["median_ms"],
    )
    assert ratio <= 2

"""Opens the --html reports in headless Chromium, and asks the live page what it holds."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from diff_support import FLOAT_MODEL, INT8_MODEL, SNEAKER, diff, edit_model, operand, result

from harness import Ferrule

HOSTILE = "<script>document.title=1</script><img>"

PROBE = """
const all = selector => [...document.querySelectorAll(selector)];
const column = (table, i) => all(`#${table} tbody tr`).map(row => row.cells[i].textContent);
const click = (table, i) => all(`#${table} th button`)[i].click();
const seen = {
  title: document.title,
  text: document.body.innerText,
  active: all("script, img, link, iframe, [src], [href]").length,
  bars: all(".chart rect").map(bar => bar.getBBox().height),
  ...(() => { %s })(),
};
document.body.textContent = JSON.stringify(seen);
"""


def inspect_page(report: Path, body: str) -> dict[str, Any]:
    """Runs PROBE after the page's own script. `body` returns further members of the answer."""
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    probed = report.with_name("probed.html")
    probed.write_text(f"{report.read_text('utf-8')}<script>{PROBE % body}</script>", "utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={report.parent}/profile"]
    command = [chromium, *flags, "--dump-dom", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["active"] == 2, "only the page's script and the probe may run or load"
    return seen


def test_a_failing_report(ferrule: Ferrule, tmp_path: Path) -> None:
    def rename(model: schema.ModelT) -> None:
        result(model, 2).name = HOSTILE.encode() + b"\xff\x1b"

    def break_channel_5(model: schema.ModelT) -> None:
        model.buffers[operand(model, 2, 2).buffer].data.view(np.float32)[5] += 1

    model = edit_model(FLOAT_MODEL, tmp_path / "<b>model.tflite", rename)
    twin = edit_model(model, tmp_path / "twin.tflite", break_channel_5)
    report = diff(ferrule, model, "--candidate", twin, "--html", tmp_path / "report.html")
    assert report["ops"][2]["worst"]["tensor"].startswith(HOSTILE)

    seen = inspect_page(
        tmp_path / "report.html",
        """
        click("operators", 3);
        const by_error = column("operators", 0);
        click("operators", 0);
        click("operators", 0);
        return {by_error, by_index: column("operators", 0),
                channels: all("#by-channel rect").map(cell => cell.x.baseVal.value),
                pixels: all("#by-position rect").length};
        """,
    )
    assert seen["title"] == "Ferrule diff"
    assert HOSTILE + "\\xff\\x1b" in seen["text"]
    assert "<b>model.tflite" in seen["text"]
    assert "FAIL: operator 2 (CONV_2D)" in seen["text"]
    assert (len(seen["bars"]), np.argmax(seen["bars"])) == (15, 2)
    assert seen["by_error"][0] == "2"
    assert seen["by_index"] == [str(k) for k in range(15)]
    assert (seen["channels"], seen["pixels"]) == ([5], 14 * 14)


def test_the_ranking_of_a_quantized_twin(ferrule: Ferrule, tmp_path: Path) -> None:
    page = tmp_path / "report.html"
    report = diff(ferrule, FLOAT_MODEL, *SNEAKER, "--candidate", INT8_MODEL, "--html", page)
    seen = inspect_page(page, 'return {ranking: column("quantization", 0).map(Number)};')
    assert seen["ranking"] == report["ranking"]


def test_the_profile_of_a_benchmark(ferrule: Ferrule, tmp_path: Path) -> None:
    model = shutil.copy(FLOAT_MODEL, tmp_path / "<img src=x>.tflite")
    page = tmp_path / "report.html"
    flags = ("--backend", "reference,cpu", "--threads", 1, "--runs", 3, "--profile", "--html", page)
    results = ferrule.json("bench", model, *flags)["results"]
    seen = inspect_page(page, 'click("steps-0", 2); return {order: column("steps-0", 0)};')
    assert "<img src=x>.tflite" in seen["text"]
    assert len(seen["bars"]) == sum(len(result["steps"]) for result in results)
    slowest_first = sorted(results[0]["steps"], key=lambda step: -step["median_ms"])
    assert seen["order"] == [str(step["ops"][0]) for step in slowest_first]

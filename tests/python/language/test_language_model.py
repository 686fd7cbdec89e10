"""LanguageModel and its command, on seeded decoders whose tokens ONNX Runtime gives too."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from ferrule._language.folder import Folder, Sampling
from ferrule._language.sampling import Sampler
from ferrule._language.text import Tokenizer
from formats.onnx.models import oracle, parse
from language.decoders import END, SMALL, byte_tokenizer, inputs_for, write_folder

BYTES = byte_tokenizer()
END_TOKEN = 256


@pytest.fixture(params=["genai", "optimum"])
def either_folder(request: pytest.FixtureRequest, tmp_path: Path) -> Path:
    return write_folder(tmp_path, is_fused=request.param == "genai")


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return write_folder(tmp_path)


def greedy(folder: Path, prompt: list[int], count: int) -> list[int]:
    """ONNX Runtime's, with no cache."""
    tokens = list(prompt)
    for _ in range(count):
        logits = oracle(folder / "model.onnx", *inputs_for(tokens))[0]
        if (token := int(logits[0, -1].argmax())) == END_TOKEN:
            break
        tokens.append(token)
    return tokens[len(prompt) :]


def test_prompts_that_extend_shorten_and_replace_the_cache(either_folder: Path) -> None:
    model = ferrule.LanguageModel(either_folder)
    long = np.random.default_rng(0).integers(0, 256, 400).tolist()
    for prompt in (long[:5], long[:125], long, long[:50], [*long[:20], 1, 2], [9], [9, 9]):
        assert list(model.generate_tokens(prompt, max_tokens=6)) == greedy(either_folder, prompt, 6)


def test_a_rotary_table_that_depends_on_the_total_length(folder: Path) -> None:
    graph = (model := onnx.load(folder / "model.onnx")).graph
    choice = parse("""g () => () {
        length = Shape <start = 1> (attention_mask)
        is_long = Greater (length, limit)
        chosen = If (is_long) <
            then_branch = long () => (float[?, ?] a) { a = Neg (sin) },
            else_branch = short () => (float[?, ?] b) { b = Identity (sin) }> }""")
    for node in graph.node:
        node.input[:] = ["chosen" if name == "sin" else name for name in node.input]
    graph.initializer.append(onnx.numpy_helper.from_array(np.int64([200]), "limit"))
    for node in reversed(choice.graph.node):
        graph.node.insert(0, node)
    onnx.save(model, folder / "model.onnx")
    language_model, long = (
        ferrule.LanguageModel(folder),
        np.random.default_rng(0).integers(0, 256, 300).tolist(),
    )
    for prompt in (long[:150], long[:197], long[:20], long, long[::-1]):
        assert list(language_model.generate_tokens(prompt, max_tokens=6)) == greedy(
            folder, prompt, 6
        )


def test_two_replies_at_once(either_folder: Path) -> None:
    model, prompts = ferrule.LanguageModel(either_folder), ([1, 2, 3], [1, 2, 4, 5])
    turns = list(
        zip(*(model.generate_tokens(prompt, max_tokens=5) for prompt in prompts), strict=True)
    )
    assert [list(reply) for reply in zip(*turns, strict=True)] == [
        greedy(either_folder, prompt, 5) for prompt in prompts
    ]


def test_a_later_turn_runs_only_its_new_tokens(
    either_folder: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    model, prompt = ferrule.LanguageModel(either_folder), list(range(40))
    prompt += [*model.generate_tokens(prompt, max_tokens=3), 7, 8]
    given, set_input = [], ferrule.Execution.set_input

    def record(execution: ferrule.Execution, port: int, value: np.ndarray) -> None:
        given.extend(value[0] if port == 0 else [])
        set_input(execution, port, value)

    monkeypatch.setattr(ferrule.Execution, "set_input", record)
    list(model.generate_tokens(prompt, max_tokens=1))
    assert given == prompt[-3:]


def test_text_and_chat(folder: Path) -> None:
    model = ferrule.LanguageModel(folder)
    for pieces, prompt in (
        (model.generate("Hello", max_tokens=12), "Hello"),
        (
            model.chat(iter([{"role": "user", "content": "{{ 1 }}"}]), max_tokens=12),
            f"user: {{{{ 1 }}}}{END}\nassistant:",
        ),
    ):
        assert "".join(pieces) == BYTES.decode(greedy(folder, BYTES.encode(prompt).ids, 12))


def test_characters_are_streamed_whole(folder: Path) -> None:
    pieces = Tokenizer(Folder(folder)).stream(BYTES.encode("né").ids, BYTES.encode("a 東é🙂").ids)
    assert list(pieces) == ["a", " ", "東", "é", "🙂"]


def test_how_a_reply_ends(folder: Path) -> None:
    model = ferrule.LanguageModel(folder)
    reply = list(model.generate_tokens([1, 2], max_tokens=8))
    assert (len(reply), model.usage.ended_by) == (8, "max_tokens")
    assert (
        list(model.generate_tokens([1, 2], stop_tokens=[reply[4]]))
        == reply[: reply.index(reply[4])]
    )
    assert model.usage.ended_by == "stop_token"
    assert len(list(model.generate_tokens([1] * (SMALL.context - 2)))) == 2
    assert model.usage.ended_by == "context"


def test_a_seed_repeats_the_draws(folder: Path) -> None:
    model = ferrule.LanguageModel(folder)
    replies = [
        tuple(model.generate_tokens([1], max_tokens=12, top_k=50, seed=seed))
        for seed in (1, np.int64(1), 2, None, None)
    ]
    assert replies[0] == replies[1]
    assert len(set(replies)) == 4


@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        (Sampling(1, 0, 1), [1, 4, 2, 3]),
        (Sampling(0.5, 0, 1), [1, 16, 4, 9]),
        (Sampling(1e-320, 0, 1), [0, 1, 0, 0]),
        (Sampling(1, 2, 1), [0, 4, 0, 3]),
        (Sampling(1, 0, 0.75), [0, 4, 2, 3]),
        (Sampling(1, 3, 0.75), [0, 4, 0, 3]),
        (Sampling(1, 0, 0.01), [0, 1, 0, 0]),
    ],
)
def test_draws_follow_their_probabilities(sampling: Sampling, weights: list[int]) -> None:
    sampler, logits = Sampler(sampling, 0), np.log(np.float32([1, 4, 2, 3])) + 100
    counts = Counter(sampler.choose(logits) for _ in range(4000))
    assert counts.keys() == {token for token, weight in enumerate(weights) if weight}
    assert [counts[token] / 4000 for token in range(4)] == pytest.approx(
        np.divide(weights, sum(weights)), abs=0.03
    )


@pytest.mark.parametrize(
    ("prompt", "options", "words"),
    [
        ("x" * 600, {}, "600 tokens, which leaves no room in the model's context of 512"),
        ("", {}, "empty"),
        ("\udc80", {}, "not valid Unicode"),
        ("x", {"temperature": -1}, "temperature"),
        ("x", {"top_p": 0}, "top_p"),
        ("x", {"stop_tokens": ["xy"]}, "not one token"),
        ("x", {"stop_tokens": 257}, "not one token"),
    ],
    ids=range(7),
)
def test_a_bad_request_is_refused_at_once(
    folder: Path, prompt: str, options: dict[str, object], words: str
) -> None:
    with pytest.raises(ferrule.Error, match=words):
        ferrule.LanguageModel(folder).generate(prompt, **options)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{}", "is no tokenizer"),
        ("model.onnx", None, "has no model.onnx"),
        ("genai_config.json", None, "neither genai_config.json nor config.json"),
        ("genai_config.json", "{", "is not JSON"),
        ("genai_config.json", '{"model": 3}', "'model' in .* cannot be 3"),
        ("genai_config.json", '{"model": {"decoder": {"filename": "../m"}}}', "outside its folder"),
        ("genai_config.json", '{"model": {"context_length": 9}}', "no file gives the heads"),
        ("tokenizer_config.json", None, "no chat template"),
        (
            "chat_template.jinja",
            "{{ raise_exception('no users') }}",
            "refuses the messages: no users",
        ),
        ("chat_template.jinja", "{{ messages.__class__.__base__.x }}", "unsafe"),
    ],
)
def test_a_faulty_folder_gets_its_cause(
    folder: Path, name: str, content: str | None, words: str
) -> None:
    (folder / name).unlink() if content is None else (folder / name).write_text(content)
    with pytest.raises(ferrule.Error, match=words):
        ferrule.LanguageModel(folder).chat([{"role": "user", "content": "Hi"}])


def test_files_as_an_editor_saves_them(folder: Path) -> None:
    messages = [{"role": "user", "content": "Hi"}]
    expected = list(ferrule.LanguageModel(folder).chat(messages, max_tokens=5))
    template = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    (folder / "chat_template.jinja").write_text(template)
    for path in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        path.write_text(path.read_text() + "\n", "utf-8-sig", newline="\r\n")
    assert list(ferrule.LanguageModel(folder).chat(messages, max_tokens=5)) == expected


def chat(*arguments: object, typed: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-m", "ferrule.chat", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(Path(ferrule.__file__).parents[1])},
        input=typed,
        capture_output=True,
        text=True,
    )


def test_the_command(folder: Path) -> None:
    once = chat(folder, "Hello", "--max-tokens", 200, "--temperature", 5, "--seed", 1)
    assert (once.returncode, "tokens a second" in once.stderr) == (0, True)
    assert "\\x" in once.stdout
    assert not any(letter < " " and letter not in "\t\n" for letter in once.stdout)
    assert chat(folder, "--max-tokens", 3, typed="One\n\nTwo\n").stderr.count("prompt tokens") == 2
    missing = chat(folder / "none", "Hello")
    assert (missing.returncode, missing.stderr.startswith("error: ")) == (2, True)

"""Writes the tiny text model of docs/guide.md. It needs the `onnx` package.

    python3 examples/make_sentiment_model.py FOLDER

The model counts the praise and the complaints in a sentence, and reverses a word that follows a
negation. Its weights are written out below, so it needs no training. The folder gets these files:

    sentiment.onnx         the model
    vocabulary.txt         one word a line; a word's id is its line number, from 0
    sentiment_faulty.onnx  the model with its convolution's filter reversed, for `ferrule diff`
    not_good.npz           the model's inputs for the sentence "the film was not good"
"""

import argparse
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
from onnx import numpy_helper, parser

Floats = npt.NDArray[np.float32]

PRAISE = ["good", "great", "fine", "funny", "lovely", "wonderful"]
COMPLAINTS = ["bad", "awful", "boring", "dull", "poor", "terrible"]
NEGATIONS = ["not", "never", "hardly"]
NEUTRAL = ["a", "and", "but", "film", "is", "it", "story", "the", "was"]
VOCABULARY = ["[PAD]", "[UNK]", *NEUTRAL, *NEGATIONS, *PRAISE, *COMPLAINTS]

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
sentiment (int64[batch, sequence] input_ids, int64[batch, sequence] attention_mask)
    => (float[batch, 2] logits)
<int64[1] channel_axis = {1}, int64[1] sequence_axis = {2}>
{
    embedded = Gather(embeddings, input_ids)
    channels_first = Transpose<perm = [0, 2, 1]>(embedded)
    word_pairs = Conv<pads = [1, 0]>(channels_first, pair_filter, pair_bias)
    phrases = Relu(word_pairs)
    float_mask = Cast<to = 1>(attention_mask)
    mask = Unsqueeze(float_mask, channel_axis)
    masked = Mul(phrases, mask)
    counts = ReduceSum<keepdims = 0>(masked, sequence_axis)
    logits = MatMul(counts, classifier)
}
"""


def embeddings() -> Floats:
    """Each word has three channels: it is praise, it is a complaint, it is a negation."""
    kinds = (PRAISE, COMPLAINTS, NEGATIONS)
    return np.array([[word in kind for kind in kinds] for word in VOCABULARY], np.float32)


# The axes are [phrase, channel of the embedding, (previous word, this word)].
PAIR_FILTER = np.array(
    [
        [[0, 1], [0, 0], [-1, 0]],  # "good"
        [[0, 0], [0, 1], [-1, 0]],  # "bad"
        [[0, 1], [0, 0], [1, 0]],  # "not good"
        [[0, 0], [0, 1], [1, 0]],  # "not bad"
    ],
    np.float32,
)
# A negated phrase needs both of its words to get above zero.
PAIR_BIAS = np.array([0, 0, -1, -1], np.float32)
# What each phrase adds to the logits of (negative, positive).
CLASSIFIER = np.array([[0, 2], [2, 0], [2, 0], [0, 1]], np.float32)


def make_model(pair_filter: Floats) -> onnx.ModelProto:
    model = parser.parse_model(GRAPH)
    weights = {
        "embeddings": embeddings(),
        "pair_filter": pair_filter,
        "pair_bias": PAIR_BIAS,
        "classifier": CLASSIFIER,
    }
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    arguments = argparse.ArgumentParser(description="Writes a tiny sentiment model.")
    arguments.add_argument("folder", type=Path)
    folder = arguments.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    onnx.save(make_model(PAIR_FILTER), folder / "sentiment.onnx")
    (folder / "vocabulary.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")

    # A converter that confuses convolution with correlation makes this mistake.
    onnx.save(make_model(PAIR_FILTER[:, :, ::-1]), folder / "sentiment_faulty.onnx")
    words = ["the", "film", "was", "not", "good"]
    ids = np.array([[VOCABULARY.index(word) for word in words]], np.int64)
    np.savez(folder / "not_good.npz", input_ids=ids, attention_mask=np.ones_like(ids))


if __name__ == "__main__":
    main()

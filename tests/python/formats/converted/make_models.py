"""Convert three seeded Keras networks, to float32, dynamic-range and int8 .tflite files.

Runs in the TensorFlow environment. It takes the route that users take, from_keras_model, so that
the files have the converter's habits. They end in logits: an untrained softmax hides errors.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

VOCABULARY = 8000
SAMPLES = 4

Network = tuple[keras.Model, np.ndarray]


def transformer(rng: np.random.Generator) -> Network:
    """A text encoder of BERT-mini's size, which masks its padding."""
    length, width, heads = 128, 256, 4
    tokens = keras.Input((length,), batch_size=1, dtype="int32", name="tokens")
    mask = keras.ops.expand_dims(keras.ops.not_equal(tokens, 0), 1)
    positions = rng.normal(0, 0.05, (length, width)).astype(np.float32)
    x = layers.LayerNormalization()(layers.Embedding(VOCABULARY, width)(tokens) + positions)
    for _ in range(4):
        attended = layers.MultiHeadAttention(heads, width // heads)(x, x, attention_mask=mask)
        x = layers.LayerNormalization()(x + attended)
        hidden = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(hidden))
    logits = layers.Dense(100)(layers.GlobalAveragePooling1D()(x))
    samples = rng.integers(1, VOCABULARY, (SAMPLES, length), np.int32)
    samples[:, 100:] = 0
    return keras.Model(tokens, logits), samples


def lstm(rng: np.random.Generator) -> Network:
    """Two LSTM layers over a second of audio features."""
    frames = keras.Input((49, 40), batch_size=1, name="frames")
    x = layers.LSTM(128, return_sequences=True)(frames)
    logits = layers.Dense(100)(layers.LSTM(128)(x))
    return keras.Model(frames, logits), rng.normal(0, 1, (SAMPLES, 49, 40)).astype(np.float32)


def convnext(rng: np.random.Generator) -> Network:
    """ConvNeXt-Atto: Keras's own architecture, with fewer and narrower blocks than Tiny."""
    from keras.src.applications.convnext import ConvNeXt

    model = ConvNeXt(
        depths=[2, 2, 6, 2],
        projection_dims=[40, 80, 160, 320],
        layer_scale_init_value=0.5,  # The default, 1e-6, would hide every block's errors.
        input_shape=(224, 224, 3),
        classifier_activation=None,
    )
    return model, rng.uniform(0, 255, (SAMPLES, 224, 224, 3)).astype(np.float32)


NETWORKS: dict[str, Callable[[np.random.Generator], Network]] = {
    "transformer": transformer,
    "lstm": lstm,
    "convnext": convnext,
}


def unsettle(model: keras.Model, rng: np.random.Generator) -> None:
    """Move biases off 0 and gains off 1, as training does; the converter would drop them."""
    for weight in model.trainable_weights:
        if weight.name in ("bias", "beta", "gamma"):
            weight.assign_add(rng.normal(0, 0.05, weight.shape).astype(np.float32))


def convert(model: keras.Model, form: str, samples: np.ndarray) -> bytes:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if form != "f32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "int8":
        converter.representative_dataset = lambda: ([sample[np.newaxis]] for sample in samples)
    return bytes(converter.convert())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    args = parser.parse_args()
    args.output_dir.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        keras.utils.set_random_seed(0)
        rng = np.random.default_rng(0)
        model, samples = NETWORKS[name](rng)
        unsettle(model, rng)
        np.save(args.output_dir / f"{name}_input.npy", samples[:1])
        for form in ("f32", "hybrid", "int8"):
            if (name, form) == ("lstm", "int8"):
                continue  # The converter crashes while it calibrates the loops.
            path = args.output_dir / f"{name}_{form}.tflite"
            partial = path.with_suffix(".partial")
            partial.write_bytes(convert(model, form, samples))
            partial.replace(path)


if __name__ == "__main__":
    main()

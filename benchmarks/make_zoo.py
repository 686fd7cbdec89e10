"""Convert seeded, randomly initialised Keras networks to fp32 and full-int8 .tflite files.

The weights are untrained, so the files are for timing and numerical comparison only. They end
in logits: an untrained softmax is nearly flat, which hides errors and aborts the reference kernel.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from benchmarks.zoo import NETWORKS

IMAGE_SHAPE = (224, 224, 3)
CALIBRATION_IMAGES = 4


def set_batch_norm_statistics(
    model: keras.Model, images: np.ndarray, rng: np.random.Generator
) -> None:
    """Give each batch norm the statistics of `images`, so that activations stay near unit scale."""
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0  # One training step then replaces the moving statistics.
            layer.gamma.assign(rng.uniform(0.8, 1.2, layer.gamma.shape).astype(np.float32))
            layer.beta.assign(rng.normal(0.0, 0.1, layer.beta.shape).astype(np.float32))
        elif getattr(layer, "bias", None) is not None:
            # The converter drops all-zero biases, which trained networks do not have.
            layer.bias.assign(rng.normal(0.0, 0.05, layer.bias.shape).astype(np.float32))
        elif isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    model(images, training=True)


def freeze(model: keras.Model) -> tf.types.experimental.ConcreteFunction:
    """Return the inference graph with a static batch of one and constant weights."""
    function = tf.function(lambda image: model(image, training=False))
    spec = tf.TensorSpec((1, *IMAGE_SHAPE), tf.float32, name="image")
    return convert_variables_to_constants_v2(function.get_concrete_function(spec))


def convert(graph: tf.types.experimental.ConcreteFunction, calibration: np.ndarray | None) -> bytes:
    """Convert to fp32, or to int8 with int8 input and output when `calibration` is given."""
    converter = tf.lite.TFLiteConverter.from_concrete_functions([graph])
    if calibration is not None:

        def dataset() -> Iterator[list[np.ndarray]]:
            return ([image[np.newaxis]] for image in calibration)

        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = dataset
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = tf.int8
        converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def write_model(name: str, output_dir: Path, seed: int) -> None:
    """Write NAME_f32.tflite and NAME_int8.tflite."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    application, (low, high) = NETWORKS[name]
    build = getattr(keras.applications, application)
    model = build(weights=None, input_shape=IMAGE_SHAPE, classifier_activation=None)
    images = rng.uniform(low, high, (CALIBRATION_IMAGES, *IMAGE_SHAPE)).astype(np.float32)
    set_batch_norm_statistics(model, images, rng)
    graph = freeze(model)
    for suffix, calibration in (("f32", None), ("int8", images)):
        path = output_dir / f"{name}_{suffix}.tflite"
        partial = path.with_suffix(".partial")
        size = partial.write_bytes(convert(graph, calibration))
        partial.replace(path)
        print(f"wrote {path} ({size / 1e6:.1f} MB)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.output_dir.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        write_model(name, args.output_dir, args.seed)


if __name__ == "__main__":
    main()

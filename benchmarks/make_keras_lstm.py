"""Convert a bidirectional Keras LSTM with seeded weights by tf2onnx.

The layer has a mask, as for padded batches, so tf2onnx writes it as loops.
"""

import argparse
from pathlib import Path

import keras
import tensorflow as tf
import tf2onnx

from benchmarks.streams import FRAME_FEATURES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the ONNX file to write")
    path = parser.parse_args().path
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((None, FRAME_FEATURES)),
            keras.layers.Masking(),
            keras.layers.Bidirectional(keras.layers.LSTM(128, return_sequences=True)),
            keras.layers.Dense(32, activation="softmax"),
        ]
    )
    signature = [tf.TensorSpec((None, None, FRAME_FEATURES), tf.float32, name="frames")]
    function = tf.function(lambda frames: model(frames), input_signature=signature)
    tf2onnx.convert.from_function(function, signature, opset=17, output_path=str(path))


if __name__ == "__main__":
    main()

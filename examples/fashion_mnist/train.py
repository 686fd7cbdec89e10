"""Train a small ResNet on Fashion-MNIST and save it as float32 and int8 .tflite models.

Also writes the labels and a few test images, and prints each model's test accuracy.
"""

import argparse
import gzip
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

LABELS = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)
PICTURED_LABELS = ("Trouser", "Dress", "Sneaker", "Bag", "Ankle boot")
IMAGE_SHAPE = (28, 28, 1)
BATCH_SIZE = 128
CALIBRATION_IMAGES = 500


def read_split(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint8 images and the labels of the "train" or "t10k" split."""

    def read_idx(name: str, rank: int) -> np.ndarray:
        data = gzip.decompress((folder / f"{split}-{name}-idx{rank}-ubyte.gz").read_bytes())
        shape = np.frombuffer(data, ">u4", count=rank, offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)

    return read_idx("images", 3)[..., np.newaxis], read_idx("labels", 1)


def to_unit_range(pixels: np.ndarray) -> np.ndarray:
    return pixels.astype(np.float32) / 255


def convolution(x: keras.KerasTensor, channels: int, size: int, stride: int) -> keras.KerasTensor:
    x = keras.layers.Conv2D(channels, size, stride, padding="same", use_bias=False)(x)
    return keras.layers.BatchNormalization(momentum=0.9)(x)


def residual_block(x: keras.KerasTensor, channels: int, stride: int) -> keras.KerasTensor:
    shortcut = x if stride == 1 else convolution(x, channels, 1, stride)
    x = keras.layers.ReLU()(convolution(x, channels, 3, stride))
    return keras.layers.ReLU()(convolution(x, channels, 3, 1) + shortcut)


def build_resnet() -> keras.Model:
    image = keras.Input(IMAGE_SHAPE)
    x = keras.layers.ReLU()(convolution(image, 16, 3, 2))
    for channels, stride in ((16, 1), (32, 2), (64, 2)):
        x = residual_block(x, channels, stride)
    x = keras.layers.GlobalAveragePooling2D()(x)
    return keras.Model(image, keras.layers.Dense(len(LABELS), activation="softmax")(x))


def train(images: np.ndarray, labels: np.ndarray, epochs: int) -> keras.Model:
    model = build_resnet()
    schedule = keras.optimizers.schedules.CosineDecay(5e-3, epochs * len(images) // BATCH_SIZE)
    model.compile(
        keras.optimizers.Adam(schedule), "sparse_categorical_crossentropy", metrics=["acc"]
    )
    model.fit(images, labels, batch_size=BATCH_SIZE, epochs=epochs, verbose=2)
    return model


def convert(model: keras.Model, calibration: np.ndarray | None) -> bytes:
    """Convert at a batch of one: to float32, or wholly to int8 when `calibration` is given."""
    function = tf.function(lambda image: model(image, training=False))
    spec = tf.TensorSpec((1, *IMAGE_SHAPE), tf.float32, name="image")
    graph = convert_variables_to_constants_v2(function.get_concrete_function(spec))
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


def accuracy(model: Path, images: np.ndarray, labels: np.ndarray) -> float:
    """Top-1 accuracy of the saved file, on the reference kernels."""
    interpreter = tf.lite.Interpreter(
        str(model), experimental_op_resolver_type=tf.lite.experimental.OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    (source,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = source["quantization"]
    if scale:
        images = (np.round(images / scale) + zero_point).astype(source["dtype"])
    predictions = []
    for image in images:
        interpreter.set_tensor(source["index"], image[np.newaxis])
        interpreter.invoke()
        predictions.append(interpreter.get_tensor(scores["index"]).argmax())
    return float(np.mean(labels == predictions))


def write_pictures(folder: Path, pixels: np.ndarray, labels: np.ndarray) -> None:
    """Save the first test image of a few classes, whatever the model makes of it."""
    folder.mkdir(exist_ok=True)
    for name in PICTURED_LABELS:
        first = np.flatnonzero(labels == LABELS.index(name))[0]
        path = folder / f"{name.lower().replace(' ', '_')}.png"
        path.write_bytes(tf.io.encode_png(pixels[first]).numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output", type=Path, default=Path(__file__).parent)
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    train_pixels, train_labels = read_split(args.data, "train")
    test_pixels, test_labels = read_split(args.data, "t10k")
    train_images = to_unit_range(train_pixels)
    model = train(train_images, train_labels, args.epochs)

    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    write_pictures(args.output / "images", test_pixels, test_labels)
    # The calibration images span 0..1, so the int8 input's 256 levels are the 256 pixel values.
    for kind, calibration in (("float32", None), ("int8", train_images[:CALIBRATION_IMAGES])):
        path = args.output / f"resnet_{kind}.tflite"
        size = path.write_bytes(convert(model, calibration))
        score = accuracy(path, to_unit_range(test_pixels), test_labels)
        print(f"{path.name}: {size} bytes, test accuracy {score:.2%}")


if __name__ == "__main__":
    main()

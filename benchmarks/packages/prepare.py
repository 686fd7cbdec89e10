"""Downloads, exports and trains the models that the packages do not bring with them."""

import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from optimum.exporters.onnx import main_export
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, linear_model, neighbors, neural_network, preprocessing, svm
from sklearn.pipeline import make_pipeline

from benchmarks.packages.programs import MINILM, VOICE

EXPORTS = {
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilgpt2": "distilbert/distilgpt2",
    "whisper": "openai/whisper-tiny",
}
MINILM_FILES = (
    "onnx/model.onnx",
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)


def train_estimators(folder: Path) -> None:
    pixels, digits = datasets.load_digits(return_X_y=True)
    rows, names = pixels.astype(np.float32), np.array([f"digit {digit}" for digit in digits])
    scaled = preprocessing.StandardScaler
    estimators = {
        # Pure leaves give tied votes, which ONNX Runtime breaks differently on each thread count.
        "forest": (ensemble.RandomForestClassifier(200, min_samples_leaf=3, random_state=0), names),
        "binary_forest": (ensemble.ExtraTreesClassifier(51, random_state=0), digits % 2),
        "boosting": (ensemble.GradientBoostingClassifier(random_state=0), digits % 2),
        "regression": (
            ensemble.GradientBoostingRegressor(n_estimators=300, random_state=0),
            digits,
        ),
        "logistic": (make_pipeline(scaled(), linear_model.LogisticRegression()), digits),
        "svm": (make_pipeline(scaled(), svm.SVC(probability=True, random_state=0)), digits),
        "neighbours": (neighbors.KNeighborsRegressor(), digits.astype(float)),
        "perceptron": (neural_network.MLPClassifier(random_state=0), names),
    }
    folder.mkdir(exist_ok=True)
    np.save(folder / "rows.npy", rows[1::2])
    for name, (estimator, targets) in estimators.items():
        model = to_onnx(estimator.fit(rows[::2], targets[::2]), rows[:1])
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())


def main(folder: Path) -> None:
    for name in (VOICE, f"{VOICE}.json"):
        hf_hub_download("rhasspy/piper-voices", name, local_dir=folder / "piper")
    for name in MINILM_FILES:
        hf_hub_download(MINILM, name, local_dir=folder / "minilm")
    for name, repository in EXPORTS.items():
        if not (folder / name).exists():
            main_export(repository, folder / "unfinished", do_validation=False)
            (folder / "unfinished").rename(folder / name)
    train_estimators(folder / "estimators")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

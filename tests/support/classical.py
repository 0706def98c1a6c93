"""Classical models as scikit-learn, XGBoost and LightGBM really export them, fitted to seeded data."""

import warnings

import numpy as np
import onnxmltools
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import Pipeline

RANDOM = np.random.default_rng(0)
# Columns in units far from those of generated inputs.
X = (RANDOM.normal(size=(240, 5)) * [1, 0.001, 300, 2, 20] + [0, 0.5, 5000, -40, 1e5]).astype(np.float32)
SIGNAL = ((X - X.mean(0)) / X.std(0)) @ [1, -1, 0.5, 2, 1] + RANDOM.normal(size=len(X))
TWO, THREE = (SIGNAL > 0).astype(np.int64), np.digitize(SIGNAL, [-1, 1])
NAMED = np.array(["low", "middle", "high"])[THREE]
HOLED = np.where(RANDOM.random(X.shape) < 0.15, np.float32(np.nan), X)


def exported(estimator, x, y=None, types=None, **options):
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(x, y)
        library = type(estimator).__module__.partition(".")[0]
        if library == "sklearn":
            if isinstance(estimator, Pipeline) and isinstance(estimator[0], CountVectorizer):
                options[f"{estimator.steps[0][0]}__locale"] = "C.UTF-8"  # which every machine has
            return skl2onnx.to_onnx(
                estimator,
                None if types else x[:1],
                initial_types=types,
                options=options or None,
                target_opset={"": 18, "ai.onnx.ml": 3},
            )
        convert = getattr(onnxmltools, f"convert_{library}")
        return convert(estimator, initial_types=[("X", FloatTensorType([None, x.shape[1]]))], target_opset=15)

"""Exports of scikit-learn, XGBoost and LightGBM: they are run as ONNX Runtime runs them, folded, and verified."""

import numpy as np
import onnx
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from onnx import helper, numpy_helper
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import compose, ensemble, feature_extraction, feature_selection, impute, linear_model, preprocessing, svm
from sklearn.pipeline import make_pipeline
from support import models, oracle
from support.classical import HOLED, NAMED, SIGNAL, THREE, TWO, X, exported
from xgboost import XGBClassifier, XGBRegressor

CODES = np.stack([THREE * 100 + 7, TWO - 5], 1)
CITIES = np.stack([NAMED, np.array(["Oslo", "Zürich"])[TWO]], 1).astype(object)
TEXTS = np.array([f"The {a} road to {b}, and {a}er still" for a, b in CITIES], object)


def scaled(*steps):
    return make_pipeline(preprocessing.StandardScaler(), *steps)


def forest(trees=5):
    return ensemble.RandomForestClassifier(trees, max_depth=7, random_state=0)


ZOO = {
    "forest": lambda: (scaled(forest()), X, NAMED),
    "extra trees": lambda: (scaled(ensemble.ExtraTreesRegressor(3, random_state=0)), X, SIGNAL),
    "products": lambda: (make_pipeline(preprocessing.PolynomialFeatures(), scaled(forest())), X, THREE),
    "boosting": lambda: (ensemble.GradientBoostingClassifier(n_estimators=6, random_state=0), X, TWO),
    "isolation": lambda: (ensemble.IsolationForest(n_estimators=2, max_samples=16, random_state=0), X),
    "logistic": lambda: (scaled(linear_model.LogisticRegression()), X, THREE),
    "ridge": lambda: (scaled(preprocessing.Normalizer(), linear_model.Ridge()), X, SIGNAL),
    "svc": lambda: (scaled(svm.SVC(probability=True, random_state=0)), X, NAMED),
    "svr": lambda: (scaled(svm.SVR(kernel="poly")), X, SIGNAL),
    "codes": lambda: (make_pipeline(preprocessing.OneHotEncoder(), forest()), CODES, THREE),
    "cities": lambda: (make_pipeline(preprocessing.OrdinalEncoder(), forest()), CITIES, THREE),
    "columns": lambda: (
        make_pipeline(
            compose.make_column_transformer(
                (scaled(), [2, 4]), (preprocessing.Binarizer(), [0]), remainder="passthrough"
            ),
            forest(),
        ),
        X,
        THREE,
    ),
    "texts": lambda: (
        make_pipeline(feature_extraction.text.TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression()),
        TEXTS,
        THREE,
    ),
    "xgboost": lambda: (XGBClassifier(n_estimators=5, n_jobs=1), HOLED, THREE),
    "xgboost of two classes": lambda: (XGBClassifier(n_estimators=5, n_jobs=1), HOLED, TWO),
    "xgboost regression": lambda: (XGBRegressor(n_estimators=5, n_jobs=1), X, SIGNAL),
    "lightgbm": lambda: (LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1), HOLED, NAMED),
    "lightgbm of two classes": lambda: (LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1), X, TWO),
    "lightgbm regression": lambda: (LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1), HOLED, SIGNAL),
}


def runtime_outputs(model, feed):
    """By the names that they have in an archive."""
    session, arrays = oracle.session(model), {}
    for output, value in zip(session.get_outputs(), session.run(None, feed), strict=True):
        if isinstance(value, list):
            keys = sorted(value[0])
            arrays[f"{output.name}.keys"] = np.array(keys)
            arrays[f"{output.name}.values"] = np.float32([[row[key] for key in keys] for row in value])
        else:
            arrays[output.name] = value.astype(str) if value.dtype == object else value
    return arrays


def assert_runs_as_the_runtime(graphlathe, path, feed, arrays=None):
    np.savez(
        graphlathe.folder / "in.npz",
        **arrays or {k: x.astype(str) if x.dtype == object else x for k, x in feed.items()},
    )
    graphlathe("run", path, "--samples", "in.npz", "--save", "out.npz")
    found = dict(np.load(graphlathe.folder / "out.npz"))
    for name in [name.removesuffix(".keys") for name in found if name.endswith(".keys")]:
        order = np.argsort(found[f"{name}.keys"])
        found[f"{name}.keys"], found[f"{name}.values"] = found[f"{name}.keys"][order], found[f"{name}.values"][:, order]
    for name, expected in runtime_outputs(path, feed).items():
        oracle.assert_close(found[name].astype(expected.dtype), expected)


def optimized(graphlathe, path):
    result, report = graphlathe.optimize(path)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    return result


def assert_identical(original, result, feed):
    np.testing.assert_equal(runtime_outputs(result, feed), runtime_outputs(original, feed))


@pytest.mark.parametrize("name", ZOO)
def test_an_export_is_run_and_verified(graphlathe, tmp_path, name):
    estimator, x, *y = ZOO[name]()
    path = models.save(exported(estimator, x, *y), tmp_path / "model.onnx")
    assert_runs_as_the_runtime(graphlathe, path, {"X": x})
    assert_identical(path, optimized(graphlathe, path), {"X": x})


def test_a_forest_of_two_classes_gives_the_shares_that_scikit_learn_gives(graphlathe, tmp_path):
    """ONNX Runtime 1.26 makes the first share negative. Earlier and later ones do not."""
    estimator = forest(9)
    np.savez(tmp_path / "in.npz", X=X)
    graphlathe(
        "run",
        models.save(exported(estimator, X, TWO, zipmap=False), tmp_path / "model.onnx"),
        "--samples",
        "in.npz",
        "--save",
        "out.npz",
    )
    found = np.load(tmp_path / "out.npz")
    np.testing.assert_array_equal(found["label"], estimator.predict(X))
    np.testing.assert_allclose(found["probabilities"], estimator.predict_proba(X), atol=1e-6)


def test_a_map_is_taken_as_an_input(graphlathe, tmp_path):
    rows = [{"width": float(a), "depth": float(b)} if a > 0 else {"age": float(b)} for a, b in X[:, [0, 3]]]
    estimator = make_pipeline(feature_extraction.DictVectorizer(), linear_model.Ridge())
    types = [("X", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    path = models.save(exported(estimator, rows, SIGNAL, types), tmp_path / "model.onnx")
    arrays = {"X.keys": np.array(["width", "other", "age"]), "X.values": np.float32([2, 3, 4])}
    assert_runs_as_the_runtime(graphlathe, path, {"X": {"width": 2.0, "other": 3.0, "age": 4.0}}, arrays)
    assert onnx.load(optimized(graphlathe, path)).graph.input == onnx.load(path).graph.input
    assert "NAME.keys of string" in graphlathe.refuses("run", path)


def ml_model(graph):
    return models.parse(f'<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 1]> {graph}')


@pytest.mark.parametrize("form", ['map_form="DENSE"', 'map_form="SPARSE", max_map=5'])
@pytest.mark.parametrize("to", ["float", "int64", "string"])
def test_a_map_is_cast(graphlathe, tmp_path, form, to):
    model = ml_model(
        f'g (map(int64, float) X) => ({to}[1,?] y) {{ y = ai.onnx.ml.CastMap<{form}, cast_to="TO_{to.upper()}">(X) }}'
    )
    path, given = models.save(model, tmp_path / "model.onnx"), {3: 2.75, 0: -1.5, 9: 8.0}
    arrays = {"X.keys": np.int64(list(given)), "X.values": np.float32(list(given.values()))}
    assert_runs_as_the_runtime(graphlathe, path, {"X": given}, arrays)
    optimized(graphlathe, path)


def test_maps_are_read_and_written_as_protobuf(graphlathe, tmp_path):
    model = ml_model("""g (map(string, float) x) => (seq(map(int64, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 3]>(row)
    }""")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/input_0.pb").write_bytes(
        numpy_helper.from_dict({b"b": np.array(2.5, np.float32)}).SerializeToString()
    )
    graphlathe("run", models.save(model, tmp_path / "model.onnx"), "--samples", "data", "--save", "results")
    assert numpy_helper.to_list(onnx.SequenceProto.FromString((tmp_path / "results/output_0.pb").read_bytes())) == [
        {7: 0, 3: 2.5}
    ]


def attribute(model, name):
    return next(a for node in model.graph.node for a in node.attribute if a.name == name)


def rows_at_thresholds(model):
    """Real rows, each with one feature on a threshold or on a float beside it."""
    columns, thresholds = attribute(model, "nodes_featureids").ints, np.float32(attribute(model, "nodes_values").floats)
    values = [thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf), thresholds + np.inf]
    rows = np.tile(HOLED[:40, None, None], (1, len(values), len(columns), 1))
    rows[:, :, range(len(columns)), columns] = values
    return rows.reshape(-1, X.shape[1])


@pytest.fixture(scope="module")
def pipeline():
    steps = impute.SimpleImputer(), preprocessing.StandardScaler(), feature_selection.SelectKBest(k=4), forest(8)
    return exported(make_pipeline(*steps), HOLED, THREE, zipmap=False)


def test_what_prepares_the_features_goes_into_the_trees_exactly(graphlathe, tmp_path, pipeline):
    result = optimized(graphlathe, models.save(pipeline, tmp_path / "model.onnx"))
    assert oracle.operators(result) == {"TreeEnsembleClassifier": 1}
    assert_identical(pipeline, result, {"X": rows_at_thresholds(onnx.load(result))})


def test_so_does_what_prepares_some_of_the_columns(graphlathe, tmp_path):
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    columns = compose.make_column_transformer((numbers, [0, 1, 2]), (preprocessing.MaxAbsScaler(), [3, 4]))
    model = exported(make_pipeline(columns, forest()), X, THREE)
    result = optimized(graphlathe, models.save(model, tmp_path / "model.onnx"))
    assert not {"Scaler", "Imputer"} & set(oracle.operators(result))
    assert_identical(model, result, {"X": rows_at_thresholds(onnx.load(result))})


@pytest.mark.parametrize(
    ("scale", "mode", "folds"),
    [(3.0, m, True) for m in ("LEQ", "LT", "GTE", "GT")]
    + [(-3.0, "LEQ", False), (0.0, "LEQ", False), (3.0, "EQ", False)],
)
def test_a_scaler_folds_only_if_it_keeps_the_order(graphlathe, tmp_path, scale, mode, folds):
    model = ml_model(f"""g (float[n,1] X) => (float[n,1] y) {{
        s = ai.onnx.ml.Scaler<offset = [1000.0], scale = [{scale}]>(X)
        y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0,0,0], nodes_nodeids = [0,1,2],
            nodes_featureids = [0,0,0], nodes_modes = ["BRANCH_{mode}", "LEAF", "LEAF"],
            nodes_values = [-3000.0, 0.0, 0.0],
            nodes_truenodeids = [1,0,0], nodes_falsenodeids = [2,0,0], target_treeids = [0,0], target_nodeids = [1,2],
            target_ids = [0,0], target_weights = [1.0, 2.0]>(s)
    }}""")
    result = optimized(graphlathe, models.save(model, tmp_path / "model.onnx"))
    assert ("Scaler" not in oracle.operators(result)) == folds
    x = np.float32([*np.linspace(-2e-4, 2e-4, 401), 2000, np.nan, np.inf, -np.inf, 2.0**-15, -(2.0**-15)])
    assert_identical(model, result, {"X": x[:, None]})


def copy_of(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


@pytest.mark.parametrize("rows", [None, 1])
@pytest.mark.parametrize("change", ["nodes_values", "class_weights", "nodes_missing_value_tracks_true"])
def test_one_small_change_deep_in_a_forest_is_found(graphlathe, tmp_path, change, rows):
    original = exported(forest(20), X, THREE, [("X", FloatTensorType([rows, 5]))])
    changed, modes = copy_of(original), attribute(original, "nodes_modes").strings
    last_branch = max(i for i, mode in enumerate(modes) if mode != b"LEAF")
    entries = attribute(changed, change)
    if change == "nodes_values":
        entries.floats[last_branch] = np.nextafter(np.float32(entries.floats[last_branch]), np.float32(np.inf))
    elif change == "class_weights":
        entries.floats[-1] += 0.01
    else:
        entries.ints[0] = 1 - entries.ints[0]
    graphlathe("verify", models.save(original, tmp_path / "a.onnx"), models.save(changed, tmp_path / "b.onnx"), code=1)


def test_trees_in_another_order_are_compared_at_every_branch(graphlathe, tmp_path):
    estimator = ensemble.RandomForestRegressor(6, random_state=0)
    models.save(exported(estimator, X, SIGNAL), tmp_path / "a.onnx")
    estimator.estimators_.reverse()
    estimator.fit = lambda x, y: None
    other = exported(estimator, X)
    graphlathe("verify", "a.onnx", models.save(other, tmp_path / "b.onnx"))
    attribute(other, "target_weights").floats[300] += 0.1
    graphlathe("verify", "a.onnx", models.save(other, tmp_path / "b.onnx"), code=1)


def test_a_change_that_no_row_can_be_aimed_at_is_not_called_verified(graphlathe, tmp_path):
    original = exported(scaled(preprocessing.Normalizer(), forest()), X, THREE)
    changed = copy_of(original)
    thresholds = attribute(changed, "nodes_values").floats
    thresholds[0] = np.nextafter(np.float32(thresholds[0]), np.float32(np.inf))
    done = graphlathe(
        "verify", models.save(original, tmp_path / "a.onnx"), models.save(changed, tmp_path / "b.onnx"), code=3
    )
    assert "no input reached" in done.stdout + done.stderr


@pytest.mark.parametrize("name", ["forest", "codes", "cities", "texts"])
def test_generated_inputs_lead_to_every_class(graphlathe, tmp_path, name):
    """The second model differs only where the last class wins, which inputs near 0 would never show."""
    estimator, x, y = ZOO[name]()
    model = exported(estimator, x, np.unique(y, return_inverse=True)[1], zipmap=False)
    for winner in range(len(set(y))):
        changed, label = copy_of(model), model.graph.output[0].name
        for node in changed.graph.node:
            node.output[:] = ["won" if each == label else each for each in node.output]
        changed.graph.node.append(
            helper.make_node(
                "LabelEncoder",
                ["won"],
                [label],
                domain="ai.onnx.ml",
                keys_int64s=[0, 1, 2],
                values_int64s=[9 if i == winner else i for i in range(3)],
            )
        )
        next(entry for entry in changed.opset_import if entry.domain == "ai.onnx.ml").version = 2
        paths = models.save(model, tmp_path / "a.onnx"), models.save(changed, tmp_path / "b.onnx")
        graphlathe("verify", *paths, code=1)

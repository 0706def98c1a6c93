"""The operators of ai.onnx.ml, and ONNX Runtime's own that skl2onnx writes."""

import numpy as np
from support import oracle

from conformance.recipes import recipe

ML, MS = "ai.onnx.ml.", "com.microsoft."
WORDS = ["a", "bb", "Zürich", "", "d e"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def features(s, width, *dtypes):
    return (2 * s.floats(s.int(1, 9), width)).astype(s.pick(np.float32, *dtypes))


def reals(s, count):
    return s.floats(count).tolist()


def words(s, *shape):
    return s.random.choice(np.array(WORDS, object), shape)


def labels(s, count, integers="classlabels_ints"):
    return s.pick({integers: list(range(count))}, {"classlabels_strings": WORDS[:count]})


@recipe(ML + "Scaler")
def scaler(s):
    width = s.int(1, 4)
    count = s.pick(1, width)
    s.node(features(s, width, np.float64, np.int64, np.int32), offset=reals(s, count), scale=reals(s, count))


@recipe(ML + "Normalizer")
def normalizer(s):
    x = features(s, s.int(1, 4), np.float64, np.int64)
    x[0] = 0
    s.node(x, norm=s.pick("MAX", "L1", "L2"))


@recipe(ML + "Imputer")
def imputer(s):
    x, missing = features(s, s.int(1, 4), np.int64), s.pick(np.nan, 0.0)
    count = s.pick(1, x.shape[1])
    if x.dtype == np.int64:
        return s.node(x, imputed_value_int64s=s.ints(count, 5, 9), replaced_value_int64=s.int(-1, 1))
    s.node(np.where(x > 0, x, np.float32(missing)), imputed_value_floats=reals(s, count), replaced_value_float=missing)


@recipe(ML + "FeatureVectorizer")
def feature_vectorizer(s):
    rows, count = s.ints(2, 1, 3)
    s.node(*(s.floats(rows, s.int(1, 3)) for _ in range(count)), inputdimensions=s.ints(count, 1, 3))


@recipe(ML + "OneHotEncoder")
def one_hot_encoder(s):
    if s.flag():
        return s.node(words(s, *s.shape(1, 2)), cats_strings=WORDS[1:4])
    s.node(features(s, 2, np.int64, np.float64), cats_int64s=[1, -1, 0, 7])


@recipe(ML + "CategoryMapper", ML + "LabelEncoder")
def category_mapper(s):
    lists = {"cats_strings": WORDS[:3], "cats_int64s": [4, 0, 2]}
    lists = lists if s.op_type == "CategoryMapper" else {"classes_strings": WORDS[:3]}
    s.node(s.pick(words(s, 7), s.whole(2, 4, high=4)), default_string="none", default_int64=-7, **lists)


@recipe(ML + "LinearRegressor")
def linear_regressor(s):
    width, targets = s.ints(2, 1, 4)
    attributes = {"coefficients": reals(s, width * targets), "intercepts": s.maybe(reals(s, targets))}
    s.node(features(s, width), targets=targets, post_transform=s.pick(*TRANSFORMS), **attributes)


@recipe(ML + "LinearClassifier")
def linear_classifier(s):
    width, rows = s.ints(2, 1, 4)
    attributes = {"coefficients": reals(s, width * rows), "intercepts": reals(s, rows), **labels(s, max(rows, 2))}
    x, transform = features(s, width, np.float64, np.int64), s.pick(*TRANSFORMS)
    if rows == 1 and transform == "LOGISTIC" and oracle.VERSION > (1, 26):  # see docs/operators.md
        transform = "NONE"
    s.node(x, outputs=2, post_transform=transform, **attributes)


def kernel(s, width, vectors):
    return {
        "kernel_type": s.pick("LINEAR", "POLY", "RBF", "SIGMOID"),
        "kernel_params": [s.real(0.1, 0.5), s.real(-1, 1), float(s.int(2, 3))],
        "support_vectors": reals(s, width * vectors) or None,
    }


@recipe(ML + "SVMRegressor")
def svm_regressor(s):
    width, vectors = s.int(1, 4), s.int(0, 4)
    attributes = {"coefficients": reals(s, vectors or width), "rho": reals(s, 1), **kernel(s, width, vectors)}
    s.node(features(s, width), n_supports=vectors, one_class=s.flag(), **attributes)


@recipe(ML + "SVMClassifier")
def svm_classifier(s):
    width, classes = s.int(1, 4), s.int(2, 4)
    counts, pairs = s.pick([], s.ints(classes, 1, 3), s.ints(classes, 1, 3)), classes * (classes - 1) // 2
    attributes = {"coefficients": reals(s, (classes - 1) * sum(counts) or classes * width), "rho": reals(s, pairs)}
    if counts and s.flag():
        attributes |= {"prob_a": reals(s, pairs), "prob_b": reals(s, pairs)}
    attributes |= kernel(s, width, sum(counts)) | labels(s, classes) | {"vectors_per_class": counts or None}
    s.node(features(s, width, np.float64), outputs=2, post_transform=s.pick(*TRANSFORMS), **attributes)


def trees(s, voting, targets, lowest):
    """Features, and the attributes of full trees whose nodes are numbered at random."""
    width, nodes, votes = s.int(1, 4), [], []
    for tree in range(s.int(1, 4)):
        count = s.pick(1, 3, 7, 15)
        ids = [0, *(1 + s.random.permutation(count - 1)).tolist()] if s.flag() else range(count)
        for i in range(count):
            if i >= count // 2:
                nodes.append((tree, ids[i], 0, "LEAF", 0.0, 0, 0, 0))
                votes += [(tree, ids[i], target, s.real(lowest, 0.4)) for target in range(targets)]
                continue
            mode = "BRANCH_" + s.pick("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
            test = (s.int(0, width - 1), mode, float(s.int(-1, 1)))
            nodes.append((tree, ids[i], *test, ids[2 * i + 1], ids[2 * i + 2], s.flag()))
    names = "treeids nodeids featureids modes values truenodeids falsenodeids missing_value_tracks_true"
    attributes = {
        f"nodes_{name}": list(column) for name, column in zip(names.split(), zip(*nodes, strict=True), strict=True)
    }
    for name, column in zip(("treeids", "nodeids", "ids", "weights"), zip(*votes, strict=True), strict=True):
        attributes[f"{voting}_{name}"] = list(column)
    x = s.random.choice([-1, 0, 1, 0.5, -3, np.nan], (s.int(1, 20), width)).astype(s.pick(np.float32, np.float64))
    return x, attributes


@recipe(ML + "TreeEnsembleRegressor")
def tree_regressor(s):
    targets = s.int(1, 3)
    x, attributes = trees(s, "target", targets, 0.01)
    transform = s.pick(*TRANSFORMS, "PROBIT")
    how = s.pick("AVERAGE", "MIN", "MAX", "AVERAGE" if transform == "PROBIT" else "SUM")
    base = None if transform == "PROBIT" else s.maybe(reals(s, targets))
    s.node(x, n_targets=targets, aggregate_function=how, post_transform=transform, base_values=base, **attributes)


@recipe(ML + "TreeEnsembleClassifier")
def tree_classifier(s):
    targets = s.pick(1, 1, 2, 3, 4)
    x, attributes = trees(s, "class", targets, s.pick(0, -0.4))
    attributes |= labels(s, max(targets, 2), "classlabels_int64s")
    if targets == 1:  # ONNX Runtime 1.26, unlike the others, takes one score for a margin even if no vote is negative
        attributes["class_weights"][0] = -0.1
    s.node(x, outputs=2, post_transform=s.pick(*TRANSFORMS), base_values=s.maybe(reals(s, targets)), **attributes)


@recipe(MS + "Tokenizer")
def tokenizer(s):
    pieces = np.array(["a", "ab", "é", " ", "  ", ",", "xyz"], object)
    texts = s.random.choice(pieces, (*s.shape(1, 2), s.int(1, 8))).sum(-1)
    patterns = s.pick({"separators": [" ", ","]}, {"separators": [" +|a|ab"]}, {"tokenexp": "a|ab|[x-zé]+"})
    patterns = s.pick(patterns | {"mincharnum": s.int(1, 2)}, {"tokenexp": "."}, {"separators": [""]}, patterns)
    s.node(texts, **{"mark": s.flag(), "pad_value": "#", "mincharnum": 1} | patterns)


@recipe(MS + "CDist")
def distances(s):
    width = s.int(1, 5)
    s.node(features(s, width), features(s, width), metric=s.pick("sqeuclidean", "euclidean"))


@recipe(MS + "MurmurHash3")
def murmur_hash(s):
    x = s.pick(words(s, 9), s.numbers([2, 3], s.pick(np.int32, np.int64, np.float32, np.float64)))
    s.node(x, seed=s.int(0, 99), positive=s.flag())

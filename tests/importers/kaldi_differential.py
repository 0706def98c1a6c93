"""The Kaldi importer against nnet3-init and nnet3-compute, from conda-forge's `kaldi` or any on the PATH.

With SAVE_CASES=1 each network is also saved, with Kaldi's answer, in tests/formats/cases/kaldi for `make test`.
"""

import os
import shutil
import subprocess

import numpy as np
import pytest
from support import oracle
from support.program import ROOT

WIDTH = 12
RANDOM = "param-stddev=0.4 bias-stddev=0.4"


def layer(name, kind, settings, reads):
    component = f"component name={name} type={kind}Component {settings}\n"
    return f"{component}component-node name={name} component={name} input={reads}\n"


def affine(name, inputs, outputs, reads):
    return layer(name, "Affine", f"input-dim={inputs} output-dim={outputs} {RANDOM}", reads)


def part(name, whole, offset, width):
    return f"dim-range-node name={name} input-node={whole} dim-offset={offset} dim={width}\n"


def side_by_side(*components):
    lines = "".join(layer(f"c{i}", kind, settings, "input") for i, (kind, settings) in enumerate(components))
    return lines, f"Append({', '.join(f'c{i}' for i in range(len(components)))})"


def lstm(name, delay, dropout):
    mask = (
        layer(f"{name}.mask", "DropoutMask", "output-dim=3 dropout-proportion=0.25", f"{name}.mask") if dropout else ""
    )
    before = f"IfDefined(Offset({name}.c, {delay}))" + (f", {name}.mask" if dropout else "")
    return (
        mask
        + affine(f"{name}.gates", WIDTH + 3, 12, f"Append(Offset(input, 1), IfDefined(Offset({name}.m, {delay})))")
        + layer(
            name,
            "LstmNonlinearity",
            f"cell-dim=3 use-dropout={str(dropout).lower()}",
            f"Append({name}.gates, {before})",
        )
        + layer(f"{name}.cut", "BackpropTruncation", "dim=6 scale=0.9", name)
        + part(f"{name}.c", f"{name}.cut", 0, 3)
        + part(f"{name}.m", f"{name}.cut", 3, 3)
    )


def gru(name, kind, settings, width, before):
    return (
        affine(f"{name}.gates", WIDTH, width, "input")
        + layer(name, kind, settings, f"Append({name}.gates, {before})")
        + part(f"{name}.c", name, 4, 4)
        + part(f"{name}.s", name, 4, 2)
    )


CONVOLUTION = f"num-filters-in=2 num-filters-out=3 height-in=6 {RANDOM}"
NETWORKS = {
    "products": side_by_side(
        ("NaturalGradientAffine", f"input-dim=12 output-dim=3 {RANDOM}"),
        ("Linear", "input-dim=12 output-dim=3"),
        ("Tdnn", f"input-dim=12 output-dim=3 time-offsets=-2,0,1 {RANDOM}"),
        ("Tdnn", "input-dim=12 output-dim=3 time-offsets=0,3 use-bias=false"),
        ("RepeatedAffine", f"input-dim=12 output-dim=6 num-repeats=3 {RANDOM}"),
        ("NaturalGradientRepeatedAffine", f"input-dim=12 output-dim=4 num-repeats=2 {RANDOM}"),
        ("BlockAffine", f"input-dim=12 output-dim=6 num-blocks=3 {RANDOM}"),
    ),
    "convolutions": side_by_side(
        ("TimeHeightConvolution", f"{CONVOLUTION} height-out=6 height-offsets=-1,0,1 time-offsets=-1,0,1"),
        (
            "TimeHeightConvolution",
            f"{CONVOLUTION} height-out=2 height-subsample-out=2 height-offsets=0,1,3 time-offsets=0",
        ),
        (
            "TimeHeightConvolution",
            f"{CONVOLUTION} height-out=6 height-offsets=0,1 time-offsets=-3,0,2 required-time-offsets=0",
        ),
    ),
    "rows": side_by_side(
        ("PerElementScale", "dim=12 param-stddev=1"),
        ("NaturalGradientPerElementScale", "dim=12 param-stddev=1"),
        ("PerElementOffset", "dim=12 block-dim=4 param-stddev=1"),
        ("ScaleAndOffset", "dim=12 block-dim=6"),
        ("FixedScale", "dim=12"),
        ("FixedBias", "dim=12"),
        ("Normalize", "dim=12 target-rms=0.5"),
        ("Normalize", "dim=12 block-dim=4 target-rms=2 add-log-stddev=true"),
        *(
            (kind, "dim=12")
            for kind in ("RectifiedLinear", "Sigmoid", "Tanh", "Softmax", "LogSoftmax", "NoOp", "ClipGradient")
        ),
        *((kind, "input-dim=12 output-dim=4") for kind in ("Pnorm", "ElementwiseProduct")),
        ("SumBlock", "input-dim=12 output-dim=4 scale=0.5"),
        ("SumGroup", "sizes=2,7,3"),
        ("Permute", "column-map=3,1,2,0,11,10,9,8,4,5,6,7"),
        ("Constant", "output-dim=12 output-stddev=1"),
        ("ConstantFunction", "input-dim=12 output-dim=2 output-stddev=1"),
        ("Dropout", "dim=12 dropout-proportion=0.25"),
        ("GeneralDropout", "dim=12 dropout-proportion=0.25 continuous=true"),
        ("SpecAugmentTimeMask", "dim=12"),
    ),
    "descriptors": (
        affine("a", 24, WIDTH, "Append(Offset(input, -1), Offset(input, 2))"),
        "Append(Sum(Scale(0.5, a), Offset(input, 1)), IfDefined(Offset(a, -2)), IfDefined(Offset(input, 4)),"
        " Const(1.5, 2), Failover(Offset(a, 3), input), Switch(a, Offset(input, 1), input), Round(a, 3))",
    ),
    "lstms": (lstm("past", -2, False) + lstm("future", 1, True), "Append(past.m, Offset(future.m, -1))"),
    "grus": (
        gru("plain", "GruNonlinearity", "cell-dim=4", 12, "IfDefined(Offset(plain.c, -1))")
        + gru(
            "narrow",
            "GruNonlinearity",
            "cell-dim=4 recurrent-dim=2",
            10,
            "IfDefined(Offset(narrow.c, -1)), IfDefined(Offset(narrow.s, -3))",
        )
        + gru("out", "OutputGruNonlinearity", "cell-dim=4", 8, "IfDefined(Offset(Scale(0.8, out.c), -1))"),
        "Append(plain.c, narrow.s, out.c)",
    ),
    "ivector": (
        "input-node name=ivector dim=2\n" + affine("i", 2, 3, "ReplaceIndex(ivector, t, 0)"),
        "Append(Offset(input, -1), i)",
    ),
}


def kaldi(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def compute(model, feed, folder):
    rows = lambda array: "\n".join(" ".join(map(str, row)) for row in array)  # noqa: E731
    flags = ["--use-gpu=no", "--frames-per-chunk=600"]
    if "ivector" in feed:
        (folder / "ivector.ark").write_text(f"utterance [ {rows(feed['ivector'])} ]\n")
        flags.append(f"--ivectors=ark:{folder}/ivector.ark")
    text = kaldi("nnet3-compute", *flags, model, "ark:-", "ark,t:-", input=f"utterance [\n{rows(feed['input'])} ]\n")
    return np.loadtxt(text.replace("]", "").splitlines()[1:], np.float32, ndmin=2)


@pytest.mark.parametrize("binary", ["true", "false"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_computes_what_kaldi_computes(graphlathe, tmp_path, name, binary):
    lines, output = NETWORKS[name]
    model, random = tmp_path / "model.raw", np.random.default_rng(0)
    config = f"input-node name=input dim={WIDTH}\n{lines}output-node name=output input={output}\n"
    kaldi("nnet3-init", f"--binary={binary}", "-", model, input=config)
    session = oracle.session(graphlathe.optimize(model)[0])
    for frames in (1, 2, 11):
        feed = {"input": random.normal(size=(frames, WIDTH)).astype(np.float32)}
        if name == "ivector":
            feed["ivector"] = random.normal(size=(1, 2)).astype(np.float32)
        expected = compute(model, feed, tmp_path)
        np.testing.assert_allclose(session.run(None, feed)[0], expected, rtol=1e-4, atol=1e-5)
    if os.environ.get("SAVE_CASES") and (binary == "true" or name in ("convolutions", "rows")):
        saved = ROOT / f"tests/formats/cases/kaldi/{name}{'' if binary == 'true' else '_text'}"
        shutil.copy(model, saved.with_suffix(".raw"))
        np.savez_compressed(saved, **feed, output=expected)

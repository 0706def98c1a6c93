"""The Kaldi importer, on networks that nnet3-init made with nnet3-compute's answers, and on text written out here."""

import random

import numpy as np
import onnx
import pytest
from support import oracle
from support.program import ROOT

CASES = ROOT / "tests/formats/cases/kaldi"

NORM = """<ComponentName> norm <BatchNormComponent> <Dim> 2 <BlockDim> 2 <Epsilon> 1 <TargetRms> 2 <TestMode> F
<Count> 100 <StatsMean> [ 1 -1 ] <StatsVar> [ 3 15 ] </BatchNormComponent>"""
TANH = "<ComponentName> tanh <TanhComponent> <Dim> 2 </TanhComponent>"


def network(lines, components):
    config = f"input-node name=input dim=2\n{lines}\noutput-node name=output input=last\n"
    return f"<Nnet3>\n{config}\n<NumComponents> {components.count('<ComponentName>')}\n{components}\n</Nnet3>\n"


def node(name, component, reads):
    return f"component-node name={name} component={component} input={reads}\n"


@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.raw")))
def test_results_match_kaldis(graphlathe, name):
    feed = dict(np.load(CASES / f"{name}.npz"))
    expected = feed.pop("output")
    result, report = graphlathe.optimize(CASES / f"{name}.raw")
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    onnx.checker.check_model(result, full_check=True)
    np.testing.assert_allclose(oracle.session(result).run(None, feed)[0], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_batch_norm_uses_its_stored_statistics(graphlathe, tmp_path, saved):
    (tmp_path / "final.raw").write_bytes(saved(network(node("last", "norm", "input"), NORM)).encode())
    session = oracle.session(graphlathe.optimize("final.raw")[0])
    np.testing.assert_allclose(session.run(None, {"input": np.array([[3, 3]], np.float32)})[0], [[2, 2]])


@pytest.mark.parametrize(
    ("lines", "components", "words"),
    [
        (node("last", "tanh", "ghost"), TANH, "no node 'ghost'"),
        (node("last", "gone", "input"), TANH, "no component 'gone'"),
        (node("last", "tanh", "Offset(input, 1, 2)"), TANH, "index x"),
        (node("last", "tanh", "Sum(input, last)"), TANH, "cycle within one frame"),
        (node("last", "tanh", "IfDefined(Offset(last, -1))"), TANH, "never starts"),
        (
            node("last", "tanh", "Sum(input, Sum(IfDefined(Offset(last, -1)), IfDefined(Offset(last, 1))))"),
            TANH,
            "both earlier and later",
        ),
        (node("last", "tanh", "Offset(" * 99 + "input" + ", 1)" * 99), TANH, "deeper than the limit"),
        (node("last", "tanh", "input"), TANH.replace("<Dim> 2", "<Dim> 2 <Twist> 3"), "'Twist'"),
        (
            node("last", "tanh", "input"),
            TANH.replace("TanhComponent", "MaxpoolingComponent"),
            "MaxpoolingComponent (last)",
        ),
    ],
)
def test_a_bad_network_is_refused_with_the_cause(graphlathe, tmp_path, lines, components, words):
    (tmp_path / "final.raw").write_text(network(lines, components))
    assert words in graphlathe.refuses("optimize", "final.raw", "out.onnx")


def test_what_is_cut_off_need_not_translate(graphlathe, tmp_path):
    lines = node("front", "pool", "input") + node("middle", "tanh", "front") + node("last", "pool", "middle")
    pool = "<ComponentName> pool <MaxpoolingComponent> <Dim> 2 </MaxpoolingComponent>"
    (tmp_path / "final.raw").write_text(network(lines, f"{TANH}\n{pool}"))
    result, _ = graphlathe.optimize("final.raw", "--inputs", "front", "--outputs", "middle", "--shapes", "front:?x2")
    x = np.float32([[1, -2], [0, 3]])
    np.testing.assert_allclose(oracle.session(result).run(["middle"], {"front": x})[0], np.tanh(x), 1e-6)


@pytest.mark.parametrize("offsets", ["1,0 1,6 ]", "1,-6 1,1 ]", "1,0 1,10000000 ]"])
def test_a_convolution_with_an_offset_that_reads_nothing_is_refused(graphlathe, tmp_path, offsets):
    (tmp_path / "final.raw").write_text((CASES / "convolutions_text.raw").read_text().replace("1,0 1,1 ]", offsets))
    assert "outside its input" in graphlathe.refuses("inspect", "final.raw")


def test_a_damaged_file_never_crashes(graphlathe, tmp_path):
    chance = random.Random(0)
    for path in sorted(CASES.glob("*.raw")) * 5:
        damaged = bytearray(path.read_bytes())
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        (tmp_path / "final.raw").write_bytes(damaged[: chance.choice([None, len(damaged) // 2])])
        assert graphlathe("inspect", "final.raw", code=None).returncode in (0, 2)

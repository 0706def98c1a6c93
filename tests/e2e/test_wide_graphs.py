"""What rules and edits make of nodes with very many inputs or readers, and of very many edits."""

import json

import numpy as np
import pytest
from support import models, oracle


def lean(graphlathe, graph, *flags, **weights):
    path = models.save(models.parse(graph, **weights), graphlathe.folder / "wide.onnx")
    result, report = graphlathe.optimize(path, *flags)
    assert report["verification"]["status"] == "verified"
    return result, report


def lines(count, line):
    return "\n".join(map(line, range(count)))


def names(stem, count):
    return ", ".join(f"{stem}{i}" for i in range(count))


def test_a_concat_that_grows_step_by_step_becomes_one(graphlathe):
    """Taking in one input at a time would use up the rule's steps a quarter of the way."""
    steps = lines(4000, lambda i: f"s{i + 1} = Sin(s{i}) c{i + 1} = Concat<axis=0>({f'c{i}' if i else 's0'}, s{i + 1})")
    result, _ = lean(graphlathe, f"g (float[1] s0) => (float[4001] c4000) {{ {steps} }}")
    assert oracle.operators(result) == {"Sin": 4000, "Concat": 1}


def test_a_long_list_of_appends_becomes_one_concat(graphlathe):
    steps = lines(600, lambda i: f"s{i + 1} = Sin(s{i}) l{i + 1} = SequenceInsert(l{i}, s{i + 1})")
    graph = f"g (float[1] s0) => (float[600] y) {{ l0 = SequenceEmpty() {steps} y = ConcatFromSequence<axis=0>(l600) }}"
    assert oracle.operators(lean(graphlathe, graph)[0]) == {"Sin": 600, "Concat": 1}


def test_every_three_of_many_heads_share_a_product(graphlathe):
    heads = lines(1500, lambda i: f"p{i} = MatMul(x, w{i}) y{i} = Reshape(p{i}, cut)")
    outputs = ", ".join(f"float[1,2,2,2] y{i}" for i in range(1500))
    graph = f"g (float[1,2,3] x) => ({outputs}) <int64[4] cut = {{1,2,2,2}}> {{ {heads} }}"
    result, _ = lean(graphlathe, graph, "--passes", "share-projection", **{f"w{i}": (3, 4) for i in range(1500)})
    assert oracle.operators(result)["MatMul"] == 500


CROWD = f"""g (float[2] x, float[2] z) => (float[2] y) {{
    p = Sin(z) q = Cos(z)
    {lines(3000, lambda i: f"s{i} = Sin(x)")}
    y = Sum(p, q, {names("s", 3000)})
}}"""
PAIRS = "rule pair match a = Sin(x), b = Cos(x) when {} group acme.SinCos"


def test_a_rule_that_runs_out_of_steps_says_so_and_goes_on_elsewhere(graphlathe):
    result, report = lean(graphlathe, CROWD, "--passes", "pair", "--rules", PAIRS.format("rank(b) == 1"))
    assert any("'pair' has used up its steps" in note for note in report["notes"])
    assert oracle.operators(result)["SinCos"] == 1


def test_a_guard_on_the_first_result_spares_the_search_for_the_next(graphlathe):
    result, report = lean(graphlathe, CROWD, "--passes", "pair", "--rules", PAIRS.format("rank(a) == 2"))
    assert ["does not hold" in note for note in report["notes"]] == [True]
    assert "SinCos" not in oracle.operators(result)


def chain(first, count):
    return lines(count, lambda i: f'["/layer{i}/Neg"] v{i + 1} = Neg({f"v{i}" if i else first})')


CHAINS = {
    "plain": f"g (float[2] x) => (float[2] y) {{ {chain('x', 600)} y = Abs(v600) }}",
    "in a loop": f"""g (float[2] x) => (float[2] y) <int64 once = {{1}}> {{
        y = Loop(once, "", x) <body = b (int64 i, bool go, float[2] c) => (bool on, float[2] next) {{
            on = Identity(go) {chain("c", 600)} next = Abs(v600)
        }}>
    }}""",
}


def edit_flags(graphlathe, edits):
    (graphlathe.folder / "edits.json").write_text(json.dumps(edits))
    return "--passes", "none", "--edits", "@edits.json"


@pytest.mark.parametrize("name", CHAINS)
def test_each_of_many_edits_sees_those_before_it(graphlathe, name):
    edits = []
    for i in range(0, 600, 4):
        edits += [
            {"replace": f"layer{i}", "with": "x + 1", "name": f"/added{i}/Add"},
            {"rename": f"/added{i}/Add", "to": f"/renamed{i}/Add"},
            {"after": f"renamed{i}", "insert": "x * 1"},
            {"erase": f"layer{i + 1}"},
        ]
    result, _ = lean(graphlathe, CHAINS[name], *edit_flags(graphlathe, edits))
    assert oracle.session(result).run(None, {"x": np.float32([0, 5])})[0].tolist() == [150, 155]


@pytest.mark.parametrize("name", CHAINS)
def test_the_one_that_breaks_the_model_is_blamed_among_many(graphlathe, name):
    edits = [{"after": f"layer{i}", "insert": "Relu(x)"} for i in range(300)]
    edits[100] = {"after": "layer400", "insert": "Cast(x){to=bool}"}
    edits[200] = {"erase": "layer401"}
    path = models.save(models.parse(CHAINS[name]), graphlathe.folder / "chain.onnx")
    assert "edit 101, at 'layer400'" in graphlathe.refuses("optimize", path, "out.onnx", *edit_flags(graphlathe, edits))


def test_a_node_may_be_connected_to_a_later_tensor(graphlathe):
    graph = """g (float[2] x) => (float[2] y, float[2] z) {
        ["early"] y = Neg(x)
        a = Abs(x)
        z = Sqrt(a)
    }"""
    result, _ = lean(graphlathe, graph, *edit_flags(graphlathe, [{"connect": "early", "to": "z"}]))
    assert oracle.session(result).run(["y"], {"x": np.float32([4, -9])})[0].tolist() == [-2, -3]

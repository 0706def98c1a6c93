"""check-rules on the built-in rules and on users', and the examples of docs/rules.md."""

import json
import re

import onnx
import pytest
from support import oracle
from support.program import ROOT

PRELUDE = ROOT / "passes/rules/prelude.rules"
RULE_FILES = sorted({*ROOT.glob("passes/*/*.rules"), *ROOT.glob("examples/*.rules")} - {PRELUDE})
EXAMPLES = re.findall(r"```onnx\n(.*?)```.*?```rules\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.DOTALL)
WRONG = "rule scale-rows\n  match MatMul(x, const w) * const k\n  when rank(k) == 2\n  emit MatMul(x, w * k)\n"


def check(graphlathe, rules, code):
    (graphlathe.folder / "my.rules").write_text(rules)
    done = graphlathe("check-rules", "my.rules", "--report", "findings.json", code=code)
    return done.stdout, json.loads((graphlathe.folder / "findings.json").read_text())


def save_example(graphlathe, graph):
    model = graphlathe.folder / "model.onnx"
    onnx.save(onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>\n' + graph), model)
    return model


@pytest.mark.parametrize("path", RULE_FILES, ids=lambda path: path.stem)
def test_every_built_in_rule_holds(graphlathe, path):
    _, report = check(graphlathe, PRELUDE.read_text() + path.read_text(), None)
    assert len(report["rules"]) == len(re.findall("^rule ", path.read_text(), re.MULTILINE))
    for finding in report["rules"]:
        assert finding["status"] == "holds", finding


def test_a_group_is_written_alike_in_every_run(graphlathe):
    graph, rules = next(example for example in EXAMPLES if "  group " in example[1])
    model = save_example(graphlathe, graph)
    first, second = (graphlathe.optimize(model, "--rules", rules)[0].read_bytes() for _ in range(2))
    assert first == second


def test_the_manual_has_examples():
    assert len(EXAMPLES) == (ROOT / "docs/rules.md").read_text().count("```rules") > 0


@pytest.mark.parametrize(("graph", "rules"), EXAMPLES, ids=[re.search(r"rule (\S+)", r)[1] for _, r in EXAMPLES])
def test_an_example_holds_and_fires(graphlathe, graph, rules):
    _, findings = check(graphlathe, rules, 0)
    model = save_example(graphlathe, graph)
    result, report = graphlathe.optimize(model, "--rules", "@my.rules")
    fired = {entry["name"] for entry in report["passes"] if entry["rewrites"]}
    assert findings["rules"][0]["name"] in fired
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    oracle.assert_equivalent(model, result)


def test_a_wrong_rule_comes_with_the_graph_that_shows_it(graphlathe):
    shown, report = check(graphlathe, WRONG, 1)
    assert "wrong    scale-rows" in shown
    for side in ("before", "after"):
        (graphlathe.folder / f"{side}.onnxtxt").write_text(report["rules"][0][side])
    graphlathe("verify", "before.onnxtxt", "after.onnxtxt", code=1)


def test_a_guard_may_ask_what_lies_before_the_pattern(graphlathe):
    rule = "rule idle-abs\n  match Abs(x)\n  when maker(x) == Neg and maker(inputs(x)[0]) == Exp\n  emit {}\n"
    check(graphlathe, rule.format("inputs(x)[0]"), 0)
    check(graphlathe, rule.format("x"), 1)


def test_a_guard_that_is_never_met_is_named(graphlathe):
    shown, _ = check(graphlathe, "rule wide\n  match Abs(Abs(x))\n  when dim(x, 0) == 77\n  emit Abs(x)\n", 3)
    assert "`dim(x, 0) == 77` (line 3)" in shown


def test_a_rule_that_holds_tells_where_its_result_cannot_be_built(graphlathe):
    rule = "rule twice\n  match x + x\n  {}\n  emit x / Sqrt(x * 0 + 0.25)\n"
    shown, report = check(graphlathe, rule.format(""), 0)
    assert "could not be built" in report["rules"][0]["message"]
    assert "(line 4) fails" in shown
    _, report = check(graphlathe, rule.format("when dtype(x) == float"), 0)
    assert "message" not in report["rules"][0]


def test_what_a_job_would_refuse_is_no_right_rule(graphlathe):
    rule = "rule {}\n  match Sin(Neg(x))\n  emit Neg(Sin(x))\n  before {}\n"
    for name, later, words in [
        ("odd-sine", "fold-constant", ["line 4, column 10", "did you mean 'fold-constants'"]),
        ("fold-conv-batchnorm", "fold-constants", ["another name"]),
        ("odd-sine", "remove-dead-code after remove-dead-code", ["cycle"]),
    ]:
        (graphlathe.folder / "my.rules").write_text(rule.format(name, later))
        message = graphlathe.refuses("check-rules", "my.rules")
        assert all(each in message for each in words), message


def test_a_file_that_is_no_rules_is_refused(graphlathe):
    for contents, words in [(b"", "no rule"), ("rule a".encode("utf-16"), "UTF-8"), (b"rule a\n match Reul(x)", "^")]:
        (graphlathe.folder / "my.rules").write_bytes(contents)
        assert words in graphlathe.refuses("check-rules", "my.rules")


def test_the_service_checks_rules(daemon):
    assert daemon.post("/rules/check", WRONG).json()["status"] == "wrong"
    refusal = daemon.post("/rules/check", "rule a\n match Reul(x)\n emit x")
    assert refusal.status_code == 400
    assert "line 2" in refusal.json()["detail"]


def test_no_name_is_defined_twice_in_the_built_in_rules():
    texts = [path.read_text() for path in ROOT.glob("passes/*/*.rules")]
    names = [name for text in texts for name in re.findall(r"^define (\w+)", text, re.MULTILINE)]
    assert names
    assert sorted({name for name in names if names.count(name) > 1}) == []

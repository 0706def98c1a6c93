"""The operator table against onnx.defs, at every opset."""

import re
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import defs

from conformance import operator_table
from conformance.cases import our_schemas

THEIR_NAMES = sorted({(schema.domain, schema.name) for schema in defs.get_all_schemas_with_history()})
LEFT_OUT = operator_table.LEFT_OUT

# Only the interpreter knows these subgraphs. To the passes, a node that has one is an unknown operator.
UNLISTED_ATTRIBUTES = {"FlexAttention": {"score_mod", "prob_mod"}}
# Subgraphs and shape rules decide which types these take.
TYPES_CHECKED_ELSEWHERE = {"If", "Loop", "Scan", "SequenceMap"}


# The kernel knows these defaults, and the shape rule that one of Constant's attributes must be given.
CHECKED_IN_CODE = {("Clip", "min"), ("Clip", "max"), ("Constant", "value")}


def element_types(schema, parameter):
    constraints = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    return {re.search(r"(\w+)\)+$", text)[1] for text in constraints.get(parameter.type_str, [parameter.type_str])}


def input_faults(ours, theirs, newest):
    if [entry["arity"] for entry in ours["inputs"]] != [int(parameter.option) for parameter in theirs.inputs]:
        yield "the inputs differ in number, or in which are optional"
        return
    for entry, parameter in zip(ours["inputs"], theirs.inputs, strict=True):
        have, allowed = set(entry["types"]), element_types(theirs, parameter)
        if missing := allowed - have:
            yield f"{parameter.name} lacks {sorted(missing)}"
        # An input with types of its own has one set for all opsets.
        if (extra := have - allowed) and (entry["shared"] or newest) and ours["name"] not in TYPES_CHECKED_ELSEWHERE:
            yield f"{parameter.name} should not take {sorted(extra)}"


def attribute_faults(ours, theirs):
    expected = set(theirs.attributes) - UNLISTED_ATTRIBUTES.get(theirs.name, set())
    if differing := expected ^ set(ours["attributes"]):
        yield f"only one side has the attributes {sorted(differing)}"
    for name in expected & set(ours["attributes"]):
        if (theirs.name, name) in CHECKED_IN_CODE:
            continue
        mine, attribute = ours["attributes"][name], theirs.attributes[name]
        kind = attribute.type.name.lower()
        if (mine["kind"] != kind and kind not in ("sparse_tensor", "type_proto")) or mine[
            "required"
        ] != attribute.required:
            yield f"{name} is {mine}"
        default = onnx.helper.get_attribute_value(attribute.default_value) if attribute.default_value.name else None
        if isinstance(default, bytes):
            default = default.decode()
        if default is not None and not isinstance(default, list):
            agrees = (
                mine["default"] == default if kind != "float" else np.isclose(mine["default"] or 0, default, 1e-6, 0)
            )
            if not agrees:
                yield f"{name} defaults to {mine['default']}, not {default}"


def faults(domain, name, opset):
    ours = our_schemas().get((domain, name, opset))
    theirs = defs.get_schema(name, opset, domain) if defs.has(name, opset, domain) else None
    if theirs is None or theirs.deprecated:
        # Runtimes still load some deprecated forms.
        if ours and ours["standard"] and theirs is None:
            yield "it does not exist"
    elif ours is None:
        yield "it is missing"
    else:
        yield from input_faults(ours, theirs, opset == operator_table.newest_opset(domain))
        yield from attribute_faults(ours, theirs)
        variadic = theirs.outputs[-1].option == defs.OpSchema.FormalParameterOption.Variadic
        if ours["outputs"] != (-1 if variadic else len(theirs.outputs)):
            yield f"it has {ours['outputs']} outputs"


@pytest.mark.parametrize(("domain", "name"), [key for key in THEIR_NAMES if key[1] not in LEFT_OUT])
def test_schema_is_that_of_onnx(domain, name):
    found = defaultdict(list)
    for opset in operator_table.opsets(domain):
        for fault in faults(domain, name, opset):
            found[fault].append(opset)
    assert not found, "\n".join(f"{name} at {opsets}: {fault}" for fault, opsets in found.items())


def test_the_table_has_every_version_of_every_operator():
    """A newer pin fails here until the table follows. Read its notes too: a meaning can change by itself."""
    versions = {(s.domain, s.name, s.since_version) for s in defs.get_all_schemas_with_history() if not s.deprecated}
    wanted = {key for key in versions if key[2] in operator_table.opsets(key[0]) and key[1] not in LEFT_OUT}
    assert not wanted - set(our_schemas())
    assert max(opset for domain, _, opset in our_schemas() if not domain) == defs.onnx_opset_version()


def test_documented_table_is_current():
    assert operator_table.PAGE.read_text() == operator_table.updated_page(), "run `make operator-docs`"

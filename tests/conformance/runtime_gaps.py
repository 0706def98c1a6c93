"""Writes passes/targets/runtime_gaps.def.

Run it as python -m conformance.runtime_gaps PYTHON..., each with a version of ONNX Runtime.

Every operator is loaded alone, for each of its types. That also shows what the runtime makes up for by itself, with
Casts around a float32 kernel or with the operator's function body.
"""

import json
import subprocess
import sys
from collections import defaultdict
from itertools import groupby

import onnxruntime
from onnx import AttributeProto, TensorProto, defs, helper
from support import oracle
from support.program import ROOT

TABLE = ROOT / "passes/targets/runtime_gaps.def"
OLDEST_OPSET = 7
FAMILIES = {
    "FLOATS": {"FLOAT16", "FLOAT", "DOUBLE", "BFLOAT16"},
    "UNSIGNED": {"UINT8", "UINT16", "UINT32", "UINT64"},
    "SIGNED": {"INT8", "INT16", "INT32", "INT64"},
    "COMPLEX": {"COMPLEX64", "COMPLEX128"},
    "FLOAT8S": {"FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"},
    "TINY_INTEGERS": {"UINT4", "INT4", "UINT2", "INT2"},
}
ATTRIBUTES = {
    AttributeProto.INT: 1,
    AttributeProto.INTS: [1],
    AttributeProto.FLOAT: 1.0,
    AttributeProto.FLOATS: [1.0],
    AttributeProto.STRING: "LEFT",
}


def tensor_types(parameter):
    return sorted(name[7:-1].upper() for name in parameter.types if name.startswith("tensor("))


def typed_input(schema):
    """The one whose type the table goes by, as `node_kernel_type` in passes/targets/runtime_gaps.c finds it."""
    return schema.inputs[{"Where": 1, "OneHot": 2}.get(schema.name, 0)]


def lone_node(schema, opset, dtype):
    inputs = []
    for parameter in schema.inputs:
        if parameter.option == defs.OpSchema.FormalParameterOption.Optional and inputs:
            break
        own = tensor_types(parameter)
        alike = parameter.type_str == typed_input(schema).type_str
        usual = ["FLOAT", "INT64"] if schema.name in ("Pow", "CastLike") else ["INT64", dtype, "FLOAT"]
        name = dtype if alike else next(name for name in [*usual, *own] if name in own)
        inputs.append(helper.make_tensor_value_info(f"x{len(inputs)}", TensorProto.DataType.Value(name), None))
    required = {name: ATTRIBUTES[int(each.type)] for name, each in schema.attributes.items() if each.required}
    outputs = [f"y{i}" for i in range(max(1, schema.min_output))]
    node = helper.make_node(schema.name, [value.name for value in inputs], outputs, **required)
    graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info(name) for name in outputs])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def load_error(schema, opset, dtype):
    try:
        oracle.session(lone_node(schema, opset, dtype))
    except Exception as error:  # ONNX Runtime's errors have no common base
        return str(error)
    return None


def lacking_types(schema, opset):
    """A node that is refused for its attributes or shapes has got past the search for a kernel."""
    errors = {dtype: load_error(schema, opset, dtype) for dtype in tensor_types(typed_input(schema))}
    is_spelt_out = schema.has_function or schema.has_context_dependent_function
    loads = is_spelt_out and None in errors.values()
    lacking = [dtype for dtype, error in errors.items() if error and (loads or "Could not find an impl" in error)]
    borrows = "FLOAT" in lacking and errors.get("FLOAT16") and "FLOAT16" not in lacking
    return [*lacking, "FLOAT16"] if borrows else lacking


def is_probed(schema):
    kinds = {int(attribute.type) for attribute in schema.attributes.values() if attribute.required}
    return not schema.domain and not schema.deprecated and schema.inputs and kinds <= set(ATTRIBUTES)


def newest_opset():
    opsets = range(defs.onnx_opset_version(), OLDEST_OPSET, -1)
    return next(opset for opset in opsets if not load_error(defs.get_schema("Relu", opset), opset, "FLOAT"))


def probe(opsets):
    """The types that this runtime lacks, as rows of operator, opset and types."""
    schemas = [schema for schema in defs.get_all_schemas_with_history() if not schema.domain]
    for name in sorted({schema.name for schema in schemas}):
        for opset in opsets:
            if defs.has(name, opset) and is_probed(schema := defs.get_schema(name, opset)):
                if all(map(tensor_types, schema.inputs)):
                    yield name, opset, lacking_types(schema, opset)
            elif name.startswith("Random") and not defs.get_schema(name, opset).inputs:
                yield name, opset, lacking_draws(name, opset)


def lacking_draws(name, opset):
    """With no input, these go by their result's type."""
    graph = helper.make_graph([helper.make_node(name, [], ["y"], shape=[1])], "g", [], [])
    graph.output.add(name="y")
    try:
        oracle.session(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10))
    except Exception:
        return sorted(FAMILIES["FLOATS"])
    return []


def types_text(names):
    whole = [family for family, members in FAMILIES.items() if members <= names]
    rest = sorted(names.difference(*(FAMILIES[family] for family in whole)))
    return " | ".join([*whole, *(f"ONLY({name})" for name in rest)])


def table_text(versions, rows):
    gaps = defaultdict(lambda: defaultdict(set))
    for name, opset, types in rows:
        gaps[name][opset] |= set(types)
    lines = [f"/* `make runtime-gaps` wrote this, from ONNX Runtime {' and '.join(versions)}. */"]
    for name, by_opset in sorted(gaps.items()):
        for types, run in groupby(sorted(by_opset), by_opset.get):
            opsets = list(run)
            until = 0 if opsets[-1] == max(by_opset) else opsets[-1] + 1
            lines += [f'{{"{name}", {opsets[0]}, {until}, {types_text(types)}}},'] if types else []
    return "\n".join(lines) + "\n"


def main(pythons):
    if not pythons:
        return print(json.dumps([onnxruntime.__version__, list(probe(range(OLDEST_OPSET, newest_opset() + 1)))]))
    answers = [json.loads(subprocess.check_output([python, "-m", __spec__.name])) for python in pythons]
    TABLE.write_text(table_text([version for version, _ in answers], [row for _, rows in answers for row in rows]))


if __name__ == "__main__":
    main(sys.argv[1:])

#include <jansson.h>

#include "tests/conformance/probe/probe.h"

static json_t *dtypes_json(DTypeSet set) {
    json_t *names = json_array();
    for (DType dtype = DT_FLOAT; dtype < DT_COUNT; dtype++)
        if (dtype_in(dtype, set)) json_array_append_new(names, json_string(dtype_name(dtype)));
    return names;
}

static json_t *inputs_json(const OpDef *op, int opset) {
    json_t *inputs = json_array();
    for (const Operand *operand = op_operands(op); operand->name; operand++)
        if (opset >= operand->since)
            json_array_append_new(inputs, json_pack("{s:s, s:i, s:b, s:o}", "name", operand->name, "arity",
                                                    operand->arity, "shared", !operand->types, "types",
                                                    dtypes_json(operand_dtypes(op, operand, opset))));
    return inputs;
}

static json_t *default_json(const AttrDef *def) {
    if (def->presence != HAS_DEFAULT) return json_null();
    if (def->attr.kind == ATTR_INT) return json_integer(def->attr.i);
    return def->attr.kind == ATTR_FLOAT ? json_real(def->attr.f) : json_string(def->attr.s.data);
}

static json_t *attributes_json(const OpDef *op, int opset) {
    json_t *attributes = json_object();
    for (const AttrDef *def = op->attrs; def && def->attr.name; def++)
        if (op_attr(op, def->attr.name, opset) == def)
            json_object_set_new(attributes, def->attr.name,
                                json_pack("{s:s, s:b, s:o}", "kind", attr_kind_name(def->attr.kind), "required",
                                          def->presence == MUST_BE_GIVEN, "default", default_json(def)));
    return attributes;
}

void print_schemas(void) {
    int count;
    const OpDef *const *ops = op_list(&count);
    json_t *all = json_array();
    for (int i = 0; i < count; i++)
        for (int opset = 1; opset <= NEWEST_OPSET; opset++) {
            const OpDef *op = ops[i];
            const char *domain = op->domain ? op->domain : "";
            if (op_find(domain, op->name, opset) != op) continue;
            json_array_append_new(all, json_pack("{s:s, s:s, s:i, s:b, s:i, s:o, s:o}", "domain", domain, "name",
                                                 op->name, "opset", opset, "standard", !(op->flags & OP_NONSTANDARD),
                                                 "outputs", op->outputs ? op->outputs : 1, "inputs",
                                                 inputs_json(op, opset), "attributes", attributes_json(op, opset)));
        }
    json_dumpf(all, stdout, 0);
    json_decref(all);
}

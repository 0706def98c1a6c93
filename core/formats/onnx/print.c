/* ONNX's messages, as its text syntax. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "core/formats/onnx/onnx.h"

typedef struct {
    Ctx *cx;
    PrintOptions options;
    Text text;
    int depth;
} Printer;

static void put(Printer *p, const char *s) { text_append(p->cx, &p->text, str_of(s)); }

static void separate(Printer *p, size_t index) { put(p, index ? ", " : ""); }

static void new_line(Printer *p) { text_printf(p->cx, &p->text, "\n%*s", 2 * p->depth, ""); }

static void print_string(Printer *p, Str s) {
    put(p, "\"");
    for (size_t i = 0; i < s.size; i++) {
        if (s.data[i] == '"' || s.data[i] == '\\') put(p, "\\");
        if (!s.data[i])
            fail(p->cx, E_UNSUPPORTED, "the model holds a string with a NUL character, which text cannot show");
        text_append(p->cx, &p->text, (Str){s.data + i, 1});
    }
    put(p, "\"");
}

static bool is_word(Str s) {
    for (size_t i = 0; i < s.size; i++)
        if (!isalnum((unsigned char)s.data[i]) && s.data[i] != '_') return false;
    return s.size && !isdigit((unsigned char)*s.data);
}

static void print_word(Printer *p, Str word) {
    if (is_word(word))
        text_append(p->cx, &p->text, word);
    else
        print_string(p, word);
}

static void print_name(Printer *p, const char *name) {
    Str s = str_of(or_empty(name));
    (onnx_is_type_word(s) ? print_string : print_word)(p, s);
}

static void print_names(Printer *p, char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        separate(p, i);
        print_name(p, names[i]);
    }
}

/* The fewest digits that read back as the same number, and always in the form of a float. */
static void print_real(Printer *p, double value, bool single) {
    char digits[40];
    for (int precision = single ? 6 : 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (isnan(value) || (single ? strtof(digits, NULL) == (float)value : strtod(digits, NULL) == value)) break;
    }
    put(p, digits);
    if (!strpbrk(digits, ".en")) put(p, ".0");
}

static void print_tensor_type(Printer *p, const Onnx__TensorType *type) {
    put(p, dtype_name(dtype_exists(type->elem_type) ? type->elem_type : DT_UNDEFINED));
    if (type->shape && !type->shape->n_dim) return;
    put(p, "[");
    for (size_t axis = 0; type->shape && axis < type->shape->n_dim; axis++) {
        const Onnx__Dimension *dim = type->shape->dim[axis];
        put(p, axis ? "," : "");
        if (dim->has_dim_value)
            text_printf(p->cx, &p->text, "%" PRId64, dim->dim_value);
        else if (dim->dim_param)
            print_word(p, str_of(dim->dim_param));
        else
            put(p, "?");
    }
    put(p, "]");
}

static const Onnx__Type *inner_type(const Onnx__Type *type) {
    if (type->sequence_type) return type->sequence_type->elem_type;
    if (type->optional_type) return type->optional_type->elem_type;
    return type->map_type && dtype_exists(type->map_type->key_type) ? type->map_type->value_type : NULL;
}

static bool is_printable(const Onnx__Type *type) {
    if (!type) return false;
    const Onnx__TensorType *tensor = type->tensor_type ? type->tensor_type : type->sparse_tensor_type;
    return tensor ? dtype_exists(tensor->elem_type) : is_printable(inner_type(type));
}

static void print_type(Printer *p, const Onnx__Type *type) {
    if (!is_printable(type)) {
        fail(p->cx, E_UNSUPPORTED, "the model holds a type that ONNX's text syntax cannot show");
    } else if (type->tensor_type) {
        print_tensor_type(p, type->tensor_type);
    } else if (type->sparse_tensor_type) {
        put(p, "sparse_tensor(");
        print_tensor_type(p, type->sparse_tensor_type);
        put(p, ")");
    } else {
        if (type->sequence_type || type->optional_type)
            put(p, type->sequence_type ? "seq(" : "optional(");
        else
            text_printf(p->cx, &p->text, "map(%s, ", dtype_name(type->map_type->key_type));
        print_type(p, inner_type(type));
        put(p, ")");
    }
}

/* The tensor as the syntax lists it: complex numbers in halves, narrow floats as bits, and packed types as bytes. */
static Tensor as_listed(Ctx *cx, const Tensor *t) {
    Tensor list = {KIND_TENSOR, t->dtype, 1, {tensor_count(t)}, t->data};
    int bits = dtypes[t->dtype].bits;
    if (dtype_in(t->dtype, COMPLEX)) {
        list.dtype = t->dtype == DT_COMPLEX64 ? DT_FLOAT : DT_DOUBLE;
        list.dims[0] *= 2;
    } else if (bits == 2 || bits == 4) {
        Onnx__Tensor packed = ONNX__TENSOR__INIT;
        if (onnx_encode_tensor(cx, t, &packed))
            list = (Tensor){KIND_TENSOR, DT_UINT8, 1, {(int64_t)packed.raw_data.len}, packed.raw_data.data};
    } else if (dtype_is_float(t->dtype) && bits <= 16) {
        list.dtype = bits == 16 ? DT_UINT16 : DT_UINT8;
    }
    return list;
}

static void print_elements(Printer *p, const Onnx__Tensor *message) {
    Tensor t;
    if (!onnx_decode_tensor(p->cx, message, &t)) return;
    bool left_out = p->options.most_elements && tensor_count(&t) > p->options.most_elements;
    Tensor list = left_out ? (Tensor){.rank = 1} : as_listed(p->cx, &t);
    put(p, left_out ? "{..." : "{");
    for (int64_t i = 0; i < list.dims[0]; i++) {
        separate(p, i);
        if (list.dtype == DT_STRING)
            print_string(p, ((Str *)list.data)[i]);
        else if (dtype_is_float(list.dtype))
            print_real(p, tensor_real(&list, i), list.dtype == DT_FLOAT);
        else if (list.dtype == DT_UINT64)
            text_printf(p->cx, &p->text, "%" PRIu64, (uint64_t)tensor_int(&list, i));
        else
            text_printf(p->cx, &p->text, "%" PRId64, tensor_int(&list, i));
    }
    put(p, "}");
    tensor_release(&t);
}

static void print_tensor(Printer *p, const Onnx__Tensor *tensor, bool named) {
    put(p, dtype_name(dtype_exists(tensor->data_type) ? tensor->data_type : DT_UNDEFINED));
    if (tensor->n_dims) put(p, ints_text(p->cx, (Ints){tensor->dims, (int)tensor->n_dims}));
    put(p, " ");
    if (named) {
        print_name(p, tensor->name);
        put(p, " = ");
    }
    print_elements(p, tensor);
}

static void print_value(Printer *p, const Onnx__ValueInfo *info) {
    if (is_printable(info->type)) {
        print_type(p, info->type);
        put(p, " ");
    }
    print_name(p, info->name);
}

static void print_graph(Printer *p, const Onnx__Graph *graph, bool inner);

static size_t list_length(const Onnx__Attribute *attr) {
    return attr->n_floats + attr->n_ints + attr->n_strings + attr->n_tensors + attr->n_graphs + attr->n_type_protos;
}

static void print_list(Printer *p, const Onnx__Attribute *attr) {
    put(p, "[");
    for (size_t i = 0; i < list_length(attr); i++) {
        separate(p, i);
        if (i < attr->n_floats) print_real(p, attr->floats[i], true);
        if (i < attr->n_ints) text_printf(p->cx, &p->text, "%" PRId64, attr->ints[i]);
        if (i < attr->n_strings) print_string(p, proto_str(attr->strings[i]));
        if (i < attr->n_tensors) print_tensor(p, attr->tensors[i], false);
        if (i < attr->n_graphs) print_graph(p, attr->graphs[i], true);
        if (i < attr->n_type_protos) print_type(p, attr->type_protos[i]);
    }
    put(p, "]");
}

static void print_attribute(Printer *p, const Onnx__Attribute *attr) {
    bool single = attr->has_f || attr->has_i || attr->has_s || attr->t || attr->g || attr->tp;
    bool known = attr->type > ONNX_UNDEFINED && attr->type < ONNX_ATTRIBUTE_TYPES;
    print_word(p, str_of(or_empty(attr->name)));
    if (known && !single && !list_length(attr)) text_printf(p->cx, &p->text, ": %s", attribute_type_names[attr->type]);
    put(p, " = ");
    if (attr->ref_attr_name) {
        put(p, "@");
        print_word(p, str_of(attr->ref_attr_name));
    } else if (!known || attr->sparse_tensor || attr->n_sparse_tensors) {
        fail(p->cx, E_UNSUPPORTED, "ONNX's text syntax cannot show the attribute '%s'", or_empty(attr->name));
    } else if (attr->has_f) {
        print_real(p, attr->f, true);
    } else if (attr->has_i) {
        text_printf(p->cx, &p->text, "%" PRId64, attr->i);
    } else if (attr->has_s) {
        print_string(p, proto_str(attr->s));
    } else if (attr->t) {
        print_tensor(p, attr->t, false);
    } else if (attr->g) {
        print_graph(p, attr->g, true);
    } else if (attr->tp) {
        print_type(p, attr->tp);
    } else {
        print_list(p, attr);
    }
}

static void print_attributes(Printer *p, const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_attribute; i++) {
        put(p, i ? ", " : "<");
        print_attribute(p, node->attribute[i]);
    }
    put(p, node->n_attribute ? ">" : "");
}

static void print_node(Printer *p, const Onnx__Node *node) {
    if (*or_empty(node->name)) {
        put(p, "[");
        print_word(p, str_of(node->name));
        put(p, "] ");
    }
    print_names(p, node->output, node->n_output);
    put(p, " = ");
    for (const char *part = or_empty(node->domain); *part;) {
        size_t size = strcspn(part, ".");
        print_word(p, (Str){part, size});
        put(p, ".");
        part += size + (part[size] == '.');
    }
    print_word(p, str_of(or_empty(node->op_type)));
    if (*or_empty(node->overload)) {
        put(p, ":");
        print_word(p, str_of(node->overload));
    }
    bool has_graphs = false; /* these read better after the inputs */
    PROTO_EACH(attr, node, attribute) has_graphs |= (*attr)->g != NULL;
    if (!has_graphs) print_attributes(p, node);
    put(p, "(");
    print_names(p, node->input, node->n_input);
    put(p, has_graphs ? ") " : ")");
    if (has_graphs) print_attributes(p, node);
}

/* Each item of a block has a line of its own. */
static void next_in_block(Printer *p, size_t *count) {
    put(p, (*count)++ ? "," : " <");
    p->depth++;
    new_line(p);
    p->depth--;
}

static void print_body(Printer *p, size_t block_count, Onnx__ValueInfo *const *infos, size_t info_count,
                       Onnx__Node *const *nodes, size_t node_count) {
    for (size_t i = 0; i < info_count && !p->options.no_value_info; i++) {
        if (!is_printable(infos[i]->type)) continue;
        next_in_block(p, &block_count);
        print_value(p, infos[i]);
    }
    if (block_count) new_line(p);
    put(p, block_count ? "> {" : " {");
    p->depth++;
    for (size_t i = 0; i < node_count && ok(p->cx); i++) {
        new_line(p);
        print_node(p, nodes[i]);
    }
    p->depth--;
    new_line(p);
    put(p, "}");
}

static void print_values(Printer *p, Onnx__ValueInfo *const *infos, size_t count) {
    put(p, "(");
    for (size_t i = 0; i < count; i++) {
        separate(p, i);
        print_value(p, infos[i]);
    }
    put(p, ")");
}

/* As an attribute's value, a name in quotes would be a string, and some words would be types or numbers. */
static const char *subgraph_name(const char *name) {
    bool number_like = strncasecmp(name, "inf", 3) == 0 || strncasecmp(name, "nan", 3) == 0;
    return is_word(str_of(name)) && !onnx_is_type_word(str_of(name)) && !number_like ? name : "graph";
}

static void print_graph(Printer *p, const Onnx__Graph *graph, bool inner) {
    print_word(p, str_of(inner ? subgraph_name(or_empty(graph->name)) : graph->name));
    put(p, " ");
    print_values(p, graph->input, graph->n_input);
    put(p, " => ");
    print_values(p, graph->output, graph->n_output);
    size_t count = 0;
    PROTO_EACH(weight, graph, initializer) {
        next_in_block(p, &count);
        print_tensor(p, *weight, true);
    }
    print_body(p, count, graph->value_info, graph->n_value_info, graph->node, graph->n_node);
}

static void print_opsets(Printer *p, Onnx__Opset *const *opsets, size_t count) {
    put(p, "opset_import: [");
    for (size_t i = 0; i < count; i++) {
        separate(p, i);
        print_string(p, str_of(or_empty(opsets[i]->domain)));
        text_printf(p->cx, &p->text, " : %" PRId64, opsets[i]->version);
    }
    put(p, "]");
}

static void print_field(Printer *p, const char *key, const char *value) {
    if (!*or_empty(value)) return;
    text_printf(p->cx, &p->text, ", %s: ", key);
    print_string(p, str_of(value));
}

static void print_function(Printer *p, const Onnx__Function *function) {
    put(p, "\n\n<");
    print_opsets(p, function->opset_import, function->n_opset_import);
    print_field(p, "domain", function->domain);
    print_field(p, "overload", function->overload);
    print_field(p, "doc_string", function->doc_string);
    put(p, ">\n");
    print_word(p, str_of(function->name));
    if (function->n_attribute + function->n_attribute_proto) {
        put(p, " <");
        print_names(p, function->attribute, function->n_attribute);
        for (size_t i = 0; i < function->n_attribute_proto; i++) {
            separate(p, function->n_attribute + i);
            print_attribute(p, function->attribute_proto[i]);
        }
        put(p, ">");
    }
    put(p, " (");
    print_names(p, function->input, function->n_input);
    put(p, ") => (");
    print_names(p, function->output, function->n_output);
    put(p, ")");
    print_body(p, 0, function->value_info, function->n_value_info, function->node, function->n_node);
}

static void print_header(Printer *p, const Onnx__Model *model) {
    text_printf(p->cx, &p->text, "<ir_version: %" PRId64 ", ", model->ir_version);
    print_opsets(p, model->opset_import, model->n_opset_import);
    print_field(p, "producer_name", model->producer_name);
    print_field(p, "producer_version", model->producer_version);
    print_field(p, "domain", model->domain);
    if (model->model_version) text_printf(p->cx, &p->text, ", model_version: %" PRId64, model->model_version);
    print_field(p, "doc_string", model->doc_string);
    for (size_t i = 0; i < model->n_metadata_props; i++) {
        put(p, i ? ", " : ", metadata_props: [");
        print_string(p, str_of(model->metadata_props[i]->key));
        put(p, " : ");
        print_string(p, str_of(model->metadata_props[i]->value));
    }
    put(p, model->n_metadata_props ? "]>\n" : ">\n");
}

const char *model_print(Ctx *cx, Model *model, PrintOptions options) {
    int note_count = cx->notes.count;
    const Onnx__Model *message = onnx_encode(cx, model, (EncodeOptions){.dense = true}, NULL);
    cx->notes.count = note_count; /* notes speak of the file that is written */
    if (!message) return NULL;
    Printer printer = {cx, options}, *p = &printer;
    if (!options.no_header) print_header(p, message);
    print_graph(p, message->graph, false);
    PROTO_EACH(function, message, functions) print_function(p, *function);
    put(p, "\n");
    return ok(cx) ? text_string(&p->text) : NULL;
}

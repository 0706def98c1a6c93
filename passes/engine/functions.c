/* The functions of the rule language. docs/rules.md has a line on each. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "passes/engine/evaluate.h"
#include "passes/engine/rules.h"
#include "passes/rewrite/forms.h"
#include "passes/rewrite/offset.h"
#include "passes/targets/runtime_gaps.h"

enum { FURTHEST_ORIGIN = 8 };

static Type ranked_type(Evaluation *ev, Datum d) {
    Type type = datum_type(d);
    if (type.kind == KIND_TENSOR && type_has_rank(&type)) return type;
    refuse(ev, d.kind == D_NONE ? "none has no shape" : "its rank is not known");
    return type_tensor(DT_UNDEFINED, 0);
}

static int wrapped(Evaluation *ev, Datum axis, int64_t rank) {
    int64_t given = number_from(ev, axis);
    if (given >= -rank && given < rank) return (int)(given < 0 ? given + rank : given);
    refuse(ev, "axis %" PRId64 " does not exist at rank %" PRId64, given, rank);
    return 0;
}

static int rank_from(Evaluation *ev, Datum d) {
    int64_t rank = number_from(ev, d);
    if (rank >= 0 && rank <= MAX_RANK) return (int)rank;
    refuse(ev, "%" PRId64 " is no rank", rank);
    return 0;
}

static DType dtype_from(Evaluation *ev, Datum d) {
    int64_t number = number_from(ev, d);
    if (!dtype_exists(number)) refuse(ev, "expected an element type, such as float");
    return dtype_exists(number) ? number : DT_FLOAT;
}

static Datum dims_list(Evaluation *ev, const Dim dims[], int count) {
    Datum *items = new_items(ev, count);
    for (int i = 0; i < count && items; i++) items[i] = datum_dim(dims[i]);
    return datum_list(items, items ? count : 0);
}

static Datum call_rank(Evaluation *ev, const Datum args[]) {
    Type type = datum_type(args[0]);
    return datum_dim(type.kind == KIND_TENSOR && type_has_rank(&type) ? dim_of(type.rank) : dim_unknown());
}

static Datum call_shape(Evaluation *ev, const Datum args[]) {
    Type type = ranked_type(ev, args[0]);
    return dims_list(ev, type.dims, type.rank);
}

static Datum call_dim(Evaluation *ev, const Datum args[]) {
    Type type = ranked_type(ev, args[0]);
    return datum_dim(type.dims[wrapped(ev, args[1], type.rank)]);
}

static Datum call_size(Evaluation *ev, const Datum args[]) {
    Type type = datum_type(args[0]);
    return datum_dim(type_count(ev->cx, &type));
}

static Datum call_dtype(Evaluation *ev, const Datum args[]) {
    return datum_dim(natural_dtype(args[0]) ? dim_of(natural_dtype(args[0])) : dim_unknown());
}

static Datum call_items(Evaluation *ev, const Datum args[]) {
    Type type = datum_type(args[0]);
    if (datum_tensor(args[0])) type.data = datum_tensor(args[0]);
    int count = type_length(&type);
    if (count < 0) return refuse(ev, "its length is not known");
    Datum *items = new_items(ev, count);
    bool reals = type.data && dtype_is_float(type.data->dtype);
    if (type.data) type.dtype = type.data->dtype;
    for (int i = 0; i < count && items; i++)
        items[i] = reals ? datum_real(tensor_real(type.data, i)) : datum_dim(type_item(&type, i));
    return datum_list(items, items ? count : 0);
}

static Datum call_fits(Evaluation *ev, const Datum args[]) {
    Type part = datum_type(args[0]), whole = datum_type(args[1]);
    return datum_bool(type_broadcasts_into(ev->cx, &part, &whole));
}

static Datum call_varies_along(Evaluation *ev, const Datum args[]) {
    Type type = datum_type(args[0]);
    int rank = rank_from(ev, args[2]), axis = wrapped(ev, args[1], rank);
    bool only = type_has_rank(&type) && type.rank <= rank;
    for (int own = 0; own < type.rank && only; own++)
        only = own + rank - type.rank == axis || dim_is(type.dims[own], 1);
    return datum_bool(only);
}

static Datum call_along(Evaluation *ev, const Datum args[]) {
    int rank = rank_from(ev, args[2]), axis = wrapped(ev, args[1], rank);
    const Formula *f = datum_formula(ev->cx, args[0]);
    if (!f || !ok(ev->cx)) return refuse(ev, "along() takes a constant");
    const Tensor *elements = f->operation == F_LEAF ? &f->tensor : constant_elements(ev, args[0], DT_DOUBLE);
    if (!elements) return datum_none();
    Tensor view = *elements;
    view.rank = rank;
    for (int i = 0; i < rank; i++) view.dims[i] = i == axis ? tensor_count(elements) : 1;
    return datum_constant(formula_leaf(ev->cx, &view, f->dtype));
}

static Datum call_is_const(Evaluation *ev, const Datum args[]) { return datum_bool(datum_is_constant(args[0])); }

static bool moves_only_first_input(const Node *n) {
    for (int i = 1; i < n->in_count; i++)
        if (input_role(n, i) == OPERAND_DATA) return false;
    return node_only_moves(n);
}

/* Back through the nodes that only repeat or pick elements, to the constant that those come from. */
static Datum origin_of_elements(Ctx *cx, Datum d) {
    for (int distance = 0; distance < FURTHEST_ORIGIN && d.kind == D_VALUE && !datum_tensor(d); distance++) {
        const Node *n = d.value->producer;
        if (!n || !n->op || *n->domain || d.value->kept) break;
        if (node_is(n, ONNX_ConstantOfShape) && !n->attrs.count) return datum_real(0);
        if (node_is(n, ONNX_ConstantOfShape)) return datum_of_attr(cx, attr_of(n, "value"));
        if (!moves_only_first_input(n)) break;
        d = datum_value(n->in[0]);
    }
    return d;
}

static Datum call_scalar(Evaluation *ev, const Datum args[]) {
    const Formula *f = datum_formula(ev->cx, origin_of_elements(ev->cx, args[0]));
    if (f && f->operation == F_LEAF && tensor_count(&f->tensor) > 0) {
        double value;
        if (!tensor_is_uniform(&f->tensor, &value)) return datum_none();
        return dtype_is_float(f->tensor.dtype) ? datum_real(value) : datum_int(tensor_int(&f->tensor, 0));
    }
    FormulaSummary summary = f ? formula_summary(ev->cx, f) : (FormulaSummary){.has_nan = true};
    return summary.lowest == summary.highest && !summary.has_nan ? datum_real(summary.lowest) : datum_none();
}

static Datum call_peak(Evaluation *ev, const Datum args[]) {
    const Formula *f = datum_formula(ev->cx, args[0]);
    if (!f) return refuse(ev, "peak() takes a constant");
    if (f->operation == F_LEAF && f->tensor.dtype != DT_DOUBLE) return datum_real(tensor_peak(&f->tensor));
    FormulaSummary summary = formula_summary(ev->cx, f);
    return datum_real(fmax(0, fmax(summary.highest, -summary.lowest)));
}

static Datum call_near(Evaluation *ev, const Datum args[]) {
    const Formula *given = datum_formula(ev->cx, args[0]), *wanted = datum_formula(ev->cx, args[1]);
    const Formula *gap = given && wanted ? formula_apply(ev->cx, F_SUB, given, wanted) : NULL;
    if (!gap) return datum_truth(UNSURE);
    FormulaSummary error = formula_summary(ev->cx, gap);
    double allowed = formula_summary(ev->cx, wanted).peak * dtypes[given->dtype ? given->dtype : DT_FLOAT].epsilon;
    return datum_bool(!error.has_nan && error.lowest >= -allowed && error.highest <= allowed);
}

static Datum call_len(Evaluation *ev, const Datum args[]) { return datum_int(list_from(ev, args[0]).count); }

static Datum call_range(Evaluation *ev, const Datum args[]) {
    bool from_zero = args[1].kind == D_NONE;
    int64_t begin = from_zero ? 0 : number_from(ev, args[0]), end = number_from(ev, args[!from_zero]);
    int64_t count = end > begin ? (int64_t)fmin((double)end - (double)begin, INT32_MAX) : 0;
    Datum *items = new_items(ev, count);
    for (int64_t i = 0; i < count && items; i++) items[i] = datum_int(begin + i);
    return datum_list(items, items ? (int)count : 0);
}

static Datum call_wrap(Evaluation *ev, const Datum args[]) {
    Datum axes = datum_plain(ev->cx, args[0]);
    int rank = rank_from(ev, args[1]);
    if (axes.kind != D_LIST) return datum_int(wrapped(ev, axes, rank));
    Datum *items = new_items(ev, axes.list.count);
    for (int i = 0; i < axes.list.count && items; i++) items[i] = datum_int(wrapped(ev, axes.list.at[i], rank));
    return datum_list(items, items ? axes.list.count : 0);
}

static int by_number(const void *a, const void *b) {
    int64_t one = ((const Datum *)a)->integer.number, other = ((const Datum *)b)->integer.number;
    return (one > other) - (one < other);
}

static Datum call_sorted(Evaluation *ev, const Datum args[]) {
    Datums list = list_from(ev, args[0]);
    Datum *items = new_items(ev, list.count);
    if (!items) return datum_none();
    for (int i = 0; i < list.count; i++) items[i] = datum_int(number_from(ev, list.at[i]));
    qsort(items, list.count, sizeof *items, by_number);
    return datum_list(items, list.count);
}

static Datum call_index(Evaluation *ev, const Datum args[]) {
    Datums list = list_from(ev, args[0]);
    for (int i = 0; i < list.count; i++)
        if (datum_same(ev->cx, list.at[i], args[1]) == YES) return datum_int(i);
    return datum_none();
}

static Datum combined(Evaluation *ev, Opcode opcode, Datum a, Datum b) {
    Datum number = arithmetic(ev, opcode, (Datums){(Datum[]){a, b}, 2});
    if (number.kind != D_UNBOUND) return number;
    DType dtype = natural_dtype(a) ? natural_dtype(a) : natural_dtype(b);
    Value *left = value_from(ev, a, dtype), *right = value_from(ev, b, dtype);
    return left && right ? datum_value(BUILD(ev->b, opcode, left, right)) : refuse(ev, "expected numbers or tensors");
}

static Datum reduce(Evaluation *ev, Opcode opcode, Datum result, Datum items) {
    Datums list = list_from(ev, items);
    for (int i = 0; i < list.count && ok(ev->cx); i++)
        result = i == 0 && list.at[0].kind == D_VALUE ? list.at[0] : combined(ev, opcode, result, list.at[i]);
    return result;
}

static Datum call_sum(Evaluation *ev, const Datum args[]) { return reduce(ev, ONNX_Add, datum_int(0), args[0]); }
static Datum call_product(Evaluation *ev, const Datum args[]) { return reduce(ev, ONNX_Mul, datum_int(1), args[0]); }

static Datum quantify(Evaluation *ev, Datum d, bool every) {
    if (d.kind == D_TRUTH) return datum_truth(every ? d.truth.every : d.truth.some);
    Datums list = list_from(ev, d);
    Truth truth = every ? YES : NO;
    EACH(item, list) truth = (every ? truth_and : truth_or)(truth, datum_holds(*item));
    return datum_truth(truth);
}

static Datum call_all(Evaluation *ev, const Datum args[]) { return quantify(ev, args[0], true); }
static Datum call_any(Evaluation *ev, const Datum args[]) { return quantify(ev, args[0], false); }
static Datum call_known(Evaluation *ev, const Datum args[]) { return datum_bool(datum_holds(args[0]) == YES); }

static Datum call_holds(Evaluation *ev, const Datum args[]) {
    return datum_bool(dtype_holds(dtype_from(ev, args[0]), dtype_from(ev, args[1])));
}

static Datum call_lowest(Evaluation *ev, const Datum args[]) {
    return datum_real(dtypes[dtype_from(ev, args[0])].lowest);
}
static Datum call_highest(Evaluation *ev, const Datum args[]) {
    return datum_real(dtypes[dtype_from(ev, args[0])].highest);
}

static Datum dtypes_list(Evaluation *ev, DTypeSet set) {
    Dim members[DT_COUNT];
    int count = 0;
    for (DType dtype = 0; dtype < DT_COUNT; dtype++)
        if (dtype_in(dtype, set)) members[count++] = dim_of(dtype);
    return dims_list(ev, members, count);
}

static Datum call_floats(Evaluation *ev, const Datum args[]) { return dtypes_list(ev, FLOATS); }
static Datum call_integers(Evaluation *ev, const Datum args[]) { return dtypes_list(ev, INTEGERS); }

static Datum operator_text(Ctx *cx, const Node *n) { return datum_text(qualified_op_type(cx, n->domain, n->op_type)); }

static Datum call_maker(Evaluation *ev, const Datum args[]) {
    const Node *n = args[0].kind == D_VALUE ? args[0].value->producer : NULL;
    return n ? operator_text(ev->cx, n) : datum_none();
}

static Datum call_inputs(Evaluation *ev, const Datum args[]) {
    const Node *n = args[0].kind == D_VALUE ? args[0].value->producer : NULL;
    Datum *items = n ? new_items(ev, n->in_count) : NULL;
    for (int i = 0; items && i < n->in_count; i++) items[i] = datum_value(n->in[i]);
    return datum_list(items, items ? n->in_count : 0);
}

static Datum call_onward(Evaluation *ev, const Datum args[]) {
    const Node *n = args[0].kind == D_VALUE ? value_sole_user(args[0].value) : NULL;
    return datum_value(n && n->out_count ? n->out[0] : NULL);
}

static Datum call_readers(Evaluation *ev, const Datum args[]) {
    if (args[0].kind != D_VALUE) return refuse(ev, "readers() takes a value of the graph");
    const Value *v = args[0].value;
    Datum *items = new_items(ev, v->use_count + v->kept);
    if (!items) return datum_none();
    int count = 0;
    EACH_USE(use, v)
        items[count++] = use->node == use->node->graph->exit ? datum_text("output") : operator_text(ev->cx, use->node);
    if (v->kept) items[count++] = datum_text("output");
    return datum_list(items, count);
}

static Datum call_roles(Evaluation *ev, const Datum args[]) {
    static const char *const names[] = {
        [OPERAND_DATA] = "data",     [OPERAND_INDEX] = "index",   [OPERAND_SIZE] = "size",
        [OPERAND_LENGTH] = "length", [OPERAND_WEIGHT] = "weight", [OPERAND_SETTING] = "setting"};
    if (args[0].kind != D_VALUE) return refuse(ev, "roles() takes a value of the graph");
    const Value *v = args[0].value;
    Datum *items = new_items(ev, v->use_count + v->kept);
    if (!items) return datum_none();
    int count = 0;
    EACH_USE(use, v) items[count++] = datum_text(names[input_role(use->node, use->index)]);
    if (v->kept) items[count++] = datum_text(names[OPERAND_DATA]);
    return datum_list(items, count);
}

static Datum call_has_trait(Evaluation *ev, const Datum args[]) {
    static const struct {
        const char *name;
        unsigned flag, trait;
    } known[] = {
        {"elementwise", OP_ELEMENTWISE},
        {"commutes", OP_COMMUTES},
        {"exact", OP_EXACT},
        {"view", OP_VIEW},
        {"random", OP_RANDOM},
        {"moves", .trait = TRAIT_MOVES},
        {"reads_shape", .trait = TRAIT_READS_SHAPE},
        {"casts", .trait = TRAIT_CASTS},
        {"compares", .trait = TRAIT_COMPARES},
        {"contracts", .trait = TRAIT_CONTRACTS},
        {"normalises", .trait = TRAIT_NORMALISES},
        {"quantises", .trait = TRAIT_QUANTISES},
        {"composite", .trait = TRAIT_COMPOSITE},
    };
    const Node *n = args[0].kind == D_VALUE ? args[0].value->producer : NULL;
    Names names = {0};
    for (int i = 0; i < COUNT_OF(known); i++) {
        if (args[1].kind != D_TEXT || !same(args[1].text, known[i].name)) continue;
        if (known[i].trait == TRAIT_MOVES) return datum_bool(node_only_moves(n));
        return datum_bool(n && (node_has_flag(n, known[i].flag) || node_has_trait(n, known[i].trait)));
    }
    for (int i = 0; i < COUNT_OF(known); i++) PUSH(ev->cx, names, known[i].name);
    return refuse(ev, "has_trait() takes one of %s", names_join(ev->cx, names, ", "));
}

static Datum call_opset(Evaluation *ev, const Datum args[]) {
    return datum_int(opset_version(*graph_opsets(ev->b->graph), ""));
}

static Datum call_allowed(Evaluation *ev, const Datum args[]) {
    if (args[0].kind != D_TEXT) return refuse(ev, "allowed() takes an operator's name");
    const char *name = args[0].text, *dot = strrchr(name, '.');
    const char *domain = dot ? str_copy(ev->cx, (Str){name, dot - name}) : "";
    if (!dot && !opset_has(opset_version(*graph_opsets(ev->b->graph), ""), name)) return datum_bool(false);
    return datum_bool(!ev->run || operator_is_allowed(ev->run, domain, dot ? dot + 1 : name));
}

/* Whether the node at hand is such an operator, and ONNX Runtime runs it only in the opset that the model is leaving.
 */
static bool loses_its_kernel(const Evaluation *ev, const char *op_type) {
    const Node *n = ev->b->before;
    if (!ev->run->target_opset || !n || !n->op || *n->domain || !same(n->op_type, op_type)) return false;
    DType dtype = node_kernel_type(n);
    return runtime_lacks(n, dtype, ev->run->target_opset) && !runtime_lacks(n, dtype, n->opset);
}

/* NULL unless check-rules is trying the rule. */
static const RuleCheck *check_of(const Evaluation *ev) {
    return ev->run ? PASS_STATE_IF_ANY(ev->run, RuleCheck) : NULL;
}

static Datum call_unwanted(Evaluation *ev, const Datum args[]) {
    if (args[0].kind != D_TEXT) return refuse(ev, "unwanted() takes an operator's name");
    const char *name = args[0].text, *dot = strrchr(name, '.'), *op_type = dot ? dot + 1 : name;
    const char *domain = dot ? str_copy(ev->cx, (Str){name, dot - name}) : "";
    if (check_of(ev)) return datum_bool(same(check_of(ev)->unwanted, op_type));
    if (args[1].kind == D_TEXT) return datum_bool(ev->run && form_is_forbidden(ev->run, op_type, args[1].text));
    return datum_bool(ev->run && (!operator_is_allowed(ev->run, domain, op_type) || loses_its_kernel(ev, name)));
}

static Datum call_target_opset(Evaluation *ev, const Datum args[]) {
    return ev->run && ev->run->target_opset ? datum_int(ev->run->target_opset) : call_opset(ev, args);
}

/* The inputs of a rule that is being checked are generated, and so centred. */
static Datum call_may_be_offset(Evaluation *ev, const Datum args[]) {
    if (check_of(ev)) return datum_bool(false);
    Centred *centred = ev->run ? &ev->run->centred : &(Centred){0};
    return datum_bool(args[0].kind != D_VALUE || value_may_be_offset(ev->cx, centred, args[0].value));
}

static Datum call_may_be_masked(Evaluation *ev, const Datum args[]) {
    return datum_bool(args[0].kind != D_VALUE || value_may_be_masked(args[0].value));
}

static Datum call_asked_for(Evaluation *ev, const Datum args[]) {
    if (args[0].kind != D_TEXT) return refuse(ev, "asked_for() takes an operator's name");
    if (!ev->run || check_of(ev)) return datum_bool(true);
    const Policy *policy = ev->run->policy;
    return datum_bool(policy->opset || policy->passes.count || names_have(policy->allow, args[0].text));
}

/* A rule that is being checked may rely on whatever it asks for. */
static Datum call_assumes_finite(Evaluation *ev, const Datum args[]) {
    return datum_bool(ev->run && (check_of(ev) || ev->run->model->assumes.finite));
}

static Datum call_final_opset(Evaluation *ev, const Datum args[]) {
    return ev->run && ev->run->policy->opset ? datum_int(ev->run->policy->opset) : call_opset(ev, args);
}

static Datum call_quantizes(Evaluation *ev, const Datum args[]) {
    return datum_bool(ev->run && ev->run->policy->quantize.mode);
}

const RuleFunction rule_functions[] = {
    {"rank", call_rank, {"x"}},
    {"shape", call_shape, {"x"}},
    {"dim", call_dim, {"x", "axis"}},
    {"size", call_size, {"x"}},
    {"dtype", call_dtype, {"x"}},
    {"items", call_items, {"x"}},
    {"fits", call_fits, {"part", "whole"}},
    {"varies_along", call_varies_along, {"x", "axis", "rank"}},
    {"along", call_along, {"c", "axis", "rank"}},
    {"is_const", call_is_const, {"x"}},
    {"scalar", call_scalar, {"c"}},
    {"near", call_near, {"c", "number"}},
    {"len", call_len, {"list"}},
    {"range", call_range, {"begin", "end"}, .optional = 1},
    {"wrap", call_wrap, {"axes", "rank"}},
    {"sorted", call_sorted, {"list"}},
    {"index", call_index, {"list", "item"}},
    {"sum", call_sum, {"list"}},
    {"product", call_product, {"list"}},
    {"all", call_all, {"condition"}},
    {"any", call_any, {"condition"}},
    {"known", call_known, {"condition"}},
    {"holds", call_holds, {"wide", "narrow"}},
    {"lowest", call_lowest, {"type"}},
    {"highest", call_highest, {"type"}},
    {"floats", call_floats},
    {"integers", call_integers},
    {"maker", call_maker, {"x"}},
    {"inputs", call_inputs, {"x"}},
    {"onward", call_onward, {"x"}},
    {"readers", call_readers, {"x"}},
    {"roles", call_roles, {"x"}},
    {"has_trait", call_has_trait, {"x", "trait"}},
    {"may_be_offset", call_may_be_offset, {"x"}},
    {"may_be_masked", call_may_be_masked, {"x"}},
    {"assumes_finite", call_assumes_finite},
    {"quantizes", call_quantizes},
    {"opset", call_opset},
    {"target_opset", call_target_opset},
    {"final_opset", call_final_opset},
    {"unwanted", call_unwanted, {"operator", "form"}, .optional = 1},
    {"allowed", call_allowed, {"operator"}},
    {"asked_for", call_asked_for, {"operator"}},
    {"peak", call_peak, {"c"}},
    {0},
};

const RuleFunction *rule_function_named(const char *name) {
    for (const RuleFunction *function = rule_functions; function->name; function++)
        if (*function->name == *name && same(function->name, name)) return function;
    return NULL;
}

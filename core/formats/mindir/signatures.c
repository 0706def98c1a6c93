/* How operators have been spelled over the years. From version 2.3 on, most attributes are trailing operands. */
#include <ctype.h>

#include "core/formats/mindir/mindir.h"

typedef struct {
    const char *key, *value;
} Entry;

static const Entry signatures[] = {
    {"AddExt", "?"},
    {"AddN", "*"},
    {"Argmax", "axis dtype"},
    {"ArgMaxWithValue", "axis keep_dims"},
    {"Argmin", "axis dtype"},
    {"ArgMinWithValue", "axis keep_dims"},
    {"AvgPool", "kernel_size strides pad_mode format"},
    {"BatchMatMul", "transpose_a transpose_b"},
    {"BatchNorm", "is_training epsilon momentum format"},
    {"BiasAdd", "format"},
    {"BroadcastTo", "?"},
    {"Cast", "dtype"},
    {"CeLU", "alpha"},
    {"ClampScalar", "? ?"},
    {"ClampTensor", "? ?"},
    {"Concat", "* axis"},
    {"CumSum", "exclusive reverse"},
    {"Dense", "?"},
    {"Elu", "alpha"},
    {"EmbeddingLookup", "offset"},
    {"FlattenExt", "start_dim end_dim"},
    {"Gather", "batch_dims"},
    {"GridSampler2D", "interpolation_mode padding_mode align_corners"},
    {"GroupNorm", "? ? epsilon"},
    {"LayerNorm", "begin_norm_axis begin_params_axis epsilon"},
    {"LogSoftmax", "axis"},
    {"MatMul", "transpose_a transpose_b"},
    {"MeanExt", "axis keep_dims dtype"},
    {"OneHot", "axis"},
    {"Ones", "dtype"},
    {"PadV3", "?"},
    {"Range", "maxlen"},
    {"ReduceAll", "axis keep_dims"},
    {"ReduceAny", "axis keep_dims"},
    {"ReduceMax", "axis keep_dims"},
    {"ReduceMean", "axis keep_dims"},
    {"ReduceMin", "axis keep_dims"},
    {"ReduceProd", "axis keep_dims"},
    {"ReduceSum", "axis keep_dims skip_mode"},
    {"ResizeBilinearV2", "? align_corners half_pixel_centers"},
    {"ResizeLinear1D", "coordinate_transformation_mode"},
    {"ResizeNearestNeighbor", "? align_corners half_pixel_centers"},
    {"ResizeNearestNeighborV2", "? align_corners half_pixel_centers"},
    {"ReverseV2", "axis"},
    {"Round", "decimals"},
    {"ScalarToTensor", "dtype"},
    {"Softmax", "axis"},
    {"Split", "axis output_num"},
    {"Squeeze", "axis"},
    {"Stack", "* axis"},
    {"StridedSlice", "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"},
    {"SubExt", "?"},
    {"SumExt", "axis keep_dims dtype"},
    {"Triu", "diagonal"},
    {"TupleToTensor", "dtype"},
    {"Zeros", "dtype"},
    {0},
};

static const Entry old_types[] = {
    {"DynamicShape", "TensorShape"},
    {"FastGelu", "FastGeLU"},
    {"GatherV2", "Gather"},
    {"Gelu", "GeLU"},
    {"make_list", "MakeTuple"},
    {"make_tuple", "MakeTuple"},
    {"list_getitem", "TupleGetItem"},
    {"Pack", "Stack"},
    {"ResizeBilinear", "ResizeBilinearV2"},
    {"stop_gradient", "StopGradient"},
    {"TensorAdd", "Add"},
    {"tuple_getitem", "TupleGetItem"},
    {"Unpack", "Unstack"},
    {0},
};

static const Entry old_attrs[] = {{"data_format", "format"}, {"ksize", "kernel_size"}, {"padding", "pad_mode"}, {0}};

static const char *find(const Entry *table, const char *key, const char *fallback) {
    for (; table->key; table++)
        if (same(table->key, key)) return table->value;
    return fallback;
}

const char *ms_signature(const char *type) { return find(signatures, type, ""); }

const char *ms_modern_type(const char *type) { return find(old_types, type, type); }

/* What was a word is a number once it is an operand. */
static const struct {
    const char *attr;
    int number;
    const char *word;
} enums[] = {
    {"format", 0, "NCHW"},
    {"format", 1, "NHWC"},
    {"format", 14, "NCDHW"},
    {"pad_mode", 0, "PAD"},
    {"pad_mode", 1, "SAME"},
    {"pad_mode", 2, "VALID"},
    {"coordinate_transformation_mode", 0, "asymmetric"},
    {"coordinate_transformation_mode", 1, "align_corners"},
    {"coordinate_transformation_mode", 2, "half_pixel"},
    {"interpolation_mode", 0, "bilinear"},
    {"interpolation_mode", 1, "nearest"},
    {"padding_mode", 0, "zeros"},
    {"padding_mode", 1, "border"},
    {"padding_mode", 2, "reflection"},
};

Attr ms_modern_attr(Ctx *cx, Attr attr) {
    attr.name = find(old_attrs, attr.name, attr.name);
    for (int i = 0; i < COUNT_OF(enums) && attr.kind == ATTR_INT; i++)
        if (attr.i == enums[i].number && same(attr.name, enums[i].attr)) return string_attr(attr.name, enums[i].word);
    if (attr.kind != ATTR_STRING || !same(attr.name, "pad_mode")) return attr;
    char *upper = str_copy(cx, attr.s);
    for (char *c = upper; *c; c++) *c = (char)toupper((unsigned char)*c);
    return string_attr(attr.name, same(upper, "CALCULATED") ? "PAD" : upper);
}

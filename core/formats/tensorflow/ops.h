/* The tables of TensorFlow's operators, and what their mappings share. */
#pragma once

#include "core/formats/import/layers.h"
#include "core/formats/tensorflow/translator.h"

/* A SourceOp's `reader`. */
typedef struct {
    Translator *translator;
    TfNode *node;
} TfSource;

static inline Translator *translator_of(const SourceOp *op) { return ((TfSource *)op->reader)->translator; }
static inline TfNode *node_of(const SourceOp *op) { return ((TfSource *)op->reader)->node; }

extern const Mapping tf_basic_ops[], tf_elementwise_ops[], tf_math_ops[], tf_shape_ops[], tf_index_ops[],
    tf_window_ops[], tf_image_ops[], tf_box_ops[], tf_audio_ops[], tf_recurrent_ops[], tf_segment_ops[],
    tf_diagonal_ops[], tf_list_ops[];

/* These tell the translator about mappings. */
bool tf_is_elementwise(const Mapping *mapping);
bool tf_takes_spectrum(const Mapping *mapping);

/* ops_audio.c: the sizes of a decoded clip or of its features, from the attributes alone; else RANK_UNKNOWN. */
Ints tf_audio_dims(Ctx *cx, Port port);

/* operands.c */

static inline Value *tf_indices(Builder *b, Value *v) { return build_cast(b, v, DT_INT64); }
/* As int64 of rank 1. */
Value *tf_index_list(Builder *b, Value *v);
/* The size along one axis, as a list of one. */
Value *tf_size(Builder *b, Value *x, int64_t axis);
/* The same as a scalar. */
Value *tf_extent(Builder *b, Value *x, int64_t axis);
/* 0, 1, 2 and so on, below an int64 scalar. */
Value *tf_count_to(Builder *b, Value *count);
/* To the sizes in these lists, where 0 means 0. */
Value *tf_reshape(Builder *b, Value *x, Values lists);
/* Where, also for booleans. */
Value *tf_where(Builder *b, Value *condition, Value *then, Value *otherwise);
/* The lowest or the highest finite number of a type. */
Value *tf_extreme(Builder *b, DType dtype, bool highest);
Value *tf_slice(Builder *b, Value *x, int64_t axis, int64_t start, int64_t end, int64_t step);
/* From TensorFlow's pairs of before and after, to ONNX's list. */
Value *tf_pads(Builder *b, Value *pairs);

DType take_dtype(SourceOp *op, const char *name, DType fallback);
/* A number of outputs, which fails past MAX_TF_PARTS. */
int take_count(SourceOp *op, const char *name);
/* Reads `data_format`. */
bool take_channels_last(SourceOp *op);
/* To and from ONNX's order of axes, unless the tensor is in that already. */
Value *tf_channels_first(Builder *b, Value *x, int rank, bool channels_last);
Value *tf_channels_back(Builder *b, Value *x, int rank, bool channels_last);

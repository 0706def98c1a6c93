/* Files of named tensors: NumPy's .npz and .npy, and the .pb files of ONNX's test data.
 *
 * What is read lives as long as the context. It may borrow from the mapped file, and so start at any byte. Content that
 * is wrong fails with E_BAD_DATA. A write that fails leaves no file. */
#pragma once

#include "core/types/named.h"
#include "core/types/type.h"

/* Appends the arrays of an .npz file in its order, or the one nameless array of an .npy file. An array of raw bytes,
 * as NumPy saves bfloat16 and the 8-bit floats, comes as uint16 or uint8. */
bool npz_read(Ctx *cx, const char *path, NamedTensors *tensors);
/* Types that NumPy lacks are widened to float, int8 or uint8. A sequence's items are named NAME.0, NAME.1 and so on,
 * and an absent tensor is left out. */
bool npz_write(Ctx *cx, const char *path, NamedTensors tensors);

/* The bytes do not say whether they are a TensorProto, a SequenceProto or an OptionalProto, so `kind` and `optional`
 * of the value's type do; NULL stands for a tensor. An empty optional is KIND_ABSENT. */
bool tensor_pb_read(Ctx *cx, const char *path, const Type *type, NamedTensor *out);
bool tensor_pb_write(Ctx *cx, const char *path, const Type *type, const NamedTensor *tensor);

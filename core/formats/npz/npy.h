/* One array in NumPy's .npy format: a magic string, a Python dictionary, and the elements. */
#pragma once

#include "core/types/tensor.h"

#define NPY_MAGIC "\x93NUMPY"

/* The tensor borrows from `bytes` where it can. */
bool npy_decode(Ctx *cx, Str bytes, Tensor *t);
/* `body` borrows from `t`, or from `held`, which the caller releases afterwards. */
bool npy_encode(Ctx *cx, const Tensor *t, Str *head, Str *body, Tensor *held);

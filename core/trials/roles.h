/* What the readers of an input say about the values that it should take. */
#pragma once

#include "core/interp/program.h"
#include "core/trials/fill.h"

typedef VEC(double) Numbers;

typedef struct {
    int64_t table_size; /* of the smallest table that it indexes, or 0 */
    Numbers probes;     /* constants that it is compared with, and their neighbours */
    bool is_mask, is_length;
    bool steers_sizes; /* a few floats, such as a speed, from which the sizes of tensors follow */
    Numbers settings;  /* for a single boolean or integer: each value that may lead another way */
    const Table *table;
    bool is_divisor;    /* of integers */
    const Node *reader; /* the first that takes the whole of it as a shape, bounds or lengths; or NULL */
    int position;       /* among that node's inputs */
} Role;

/* One for each input of the graph, whose program this is. */
Role *input_roles(Ctx *cx, const Graph *g, const Program *program);
/* Whether it is plain data, and no index, mask or size. */
bool takes_any_number(const Role *role, DType dtype);
/* Whether the program looks for NaN or infinity. */
bool program_tests_finiteness(const Program *program);

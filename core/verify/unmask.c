#include "core/verify/unmask.h"

#include <math.h>

#include "core/trials/fill.h"

/* The least that exporters write for minus infinity. */
static const double HIGHEST_STAND_IN = -1e4;

static bool has_stand_in(const Tensor *t) {
    if (t->kind != KIND_TENSOR || !dtype_in(t->dtype, FLOATS) || tensor_peak(t) < -HIGHEST_STAND_IN) return false;
    for (int64_t i = 0, count = tensor_count(t); i < count; i++)
        if (tensor_real(t, i) <= HIGHEST_STAND_IN) return true;
    return false;
}

/* From -3 to -1. */
static double unmasked(double value) {
    return value <= HIGHEST_STAND_IN ? noise_signed((uint32_t)hash_bytes(&value, sizeof value)) - 2 : value;
}

static bool unmask_cell(Ctx *cx, Cell *cell, UnmaskedCells *cells) {
    Tensor masked = cell->tensor, copy;
    if (!tensor_alloc(cx, &copy, masked.dtype, tensor_dims(&masked))) return false;
    for (int64_t i = 0, count = tensor_count(&masked); i < count; i++)
        tensor_set_real(&copy, i, unmasked(tensor_real(&masked, i)));
    PUSH(cx, *cells, {cell, masked});
    cell->tensor = copy;
    return true;
}

static bool unmask_steps(Ctx *cx, Session *session, Steps steps, UnmaskedCells *cells) {
    EACH(step, steps) {
        EACH(slot, (*step)->reads) {
            Cell *cell = *slot && (*slot)->contents ? cell_of(session, *slot) : NULL;
            if (cell && has_stand_in(&cell->tensor) && !unmask_cell(cx, cell, cells)) return false;
        }
        if ((*step)->body && !unmask_steps(cx, session, (*step)->body->steps, cells)) return false;
    }
    return true;
}

bool unmask_constants(Ctx *cx, const Region *region, UnmaskedCells *cells) {
    return unmask_steps(cx, region->session, region->steps, cells);
}

void restore_masks(UnmaskedCells cells) {
    EACH(each, cells) {
        tensor_release(&each->cell->tensor);
        each->cell->tensor = each->masked;
    }
}

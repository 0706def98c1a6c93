#include "core/trials/work.h"

#include <math.h>

#include "core/ops/op.h"

enum { OPERATIONS_FOR_AN_ELEMENT = 10 };

static void add_work(Ctx *cx, const Graph *g, Work *work) {
    EACH_NODE(n, g) {
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) add_work(cx, attr->graph, work);
        if (n->op && n->op->flops) work->operations += fmax(0, dim_estimate(contraction_flops(cx, n), 1));
        for (int i = 0; i < n->out_count && !node_has_flag(n, OP_VIEW) && !node_is(n, ONNX_Constant); i++) {
            const Type *type = &n->out[i]->type;
            double elements = 1;
            for (int axis = 0; axis < type->rank; axis++) elements *= fmax(1, dim_estimate(type->dims[axis], 1));
            work->operations += OPERATIONS_FOR_AN_ELEMENT * elements;
            work->largest_elements = fmax(work->largest_elements, elements);
        }
    }
}

Work graph_work(Ctx *cx, const Graph *g) {
    Work work = {0};
    add_work(cx, g, &work);
    return work;
}

/* PyTorch's guard reads the scores twice more. Where they are finite, it acts only on a row whose mask hides every key.
 * Such a row can be shown all keys instead, once for all layers, and its result be multiplied by 0. */
#include "passes/attention/attention.h"
#include "passes/attention/bias.h"

static void zero_hidden_rows(Rewrite *rw, const Block *block) {
    Builder *b = &rw->b;
    const Node *sum = block->steps.at->node, *product = block->anchor;
    if (block->steps.count > 1 || !node_is(sum, ONNX_Add) || block->softmax->in[0] != sum->out[0] ||
        product->in[0] != block->guard->out[0])
        return;
    Value *scores = sum->in[block->steps.at->position], *mask = sum->in[!block->steps.at->position];
    Value *sees = mask->type.rank > 0 ? build_rows_that_see(b, mask) : NULL;
    if (!sees) return;
    Value *shown = BUILD(b, ONNX_Where, sees, mask, build_scalar(b, mask->type.dtype, 0));
    Value *shares = build_like(b, block->softmax, VALUES(BUILD(b, ONNX_Add, scores, shown)));
    Value *y = BUILD(b, ONNX_MatMul, shares, product->in[1]);
    rewrite_replace(rw, product->out[0], BUILD(b, ONNX_Mul, y, build_cast(b, sees, mask->type.dtype)));
}

static void drop_guard(PassRun *run, const Block *block) {
    Rewrite rw = rewrite_at(run, run->pass, block->anchor);
    if (build_rows_that_see(&rw.b, build_bias(&rw, block)))
        zero_hidden_rows(&rw, block);
    else
        rewrite_replace(&rw, block->guard->out[0], block->guard->in[2]);
    rewrite_commit(&rw);
}

bool drop_nan_guards(PassRun *run, Graph *g) {
    Block block;
    EACH_NODE(n, g)
        if (node_is(n, ONNX_Softmax) && ok(run->cx) && block_at(run->cx, n, &block) && block.guard &&
            !block.objection && scores_are_finite(run->cx, &block))
            drop_guard(run, &block);
    return ok(run->cx);
}

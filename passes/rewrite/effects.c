#include "passes/rewrite/effects.h"

typedef struct {
    Ctx *cx;
    Map readers; /* by value: how many it would have, where that differs from now */
    Map marks;   /* by node: MADE and DEAD */
    Nodes pending;
    Effects effects;
} Forecast;

enum { MADE = 1, DEAD = 2 };

static int readers_of(const Forecast *f, const Value *v) {
    const int *count = map_get_by_address(&f->readers, v);
    return count ? *count : v->use_count + v->kept;
}

static void set_readers(Forecast *f, const Value *v, int count) {
    void **slot = map_slot_by_address(f->cx, &f->readers, v);
    if (!*slot) *slot = NEW(f->cx, int, 1);
    *(int *)*slot = count;
    if (count > 0) return;
    if (v->producer) PUSH(f->cx, f->pending, v->producer);
    if (v->weight && !v->is_input) f->effects.bytes_freed += (int64_t)tensor_bytes(v->weight);
}

static intptr_t marks_of(const Forecast *f, const Node *n) { return (intptr_t)map_get_by_address(&f->marks, n); }

static void add_mark(Forecast *f, const Node *n, intptr_t mark) {
    intptr_t marks = marks_of(f, n) | mark;
    *map_slot_by_address(f->cx, &f->marks, n) = (void *)marks;
}

static void mark_if_dead(Forecast *f, Node *n) {
    if (marks_of(f, n) & DEAD) return;
    for (int i = 0; i < n->out_count; i++)
        if (readers_of(f, n->out[i]) > 0) return;
    if (!(marks_of(f, n) & MADE)) PUSH(f->cx, f->effects.dead, n);
    add_mark(f, n, DEAD);
    for (int i = 0; i < n->in_count; i++) {
        const Value *v = n->in[i];
        int left = v ? readers_of(f, v) - 1 : -1;
        if (left < 0) continue; /* omitted, or replaced already */
        if (v->kept && left == 1) f->effects.orphans_kept = true;
        set_readers(f, v, left);
    }
}

Effects rewrite_effects(const Rewrite *rw) {
    Forecast f = {.cx = rw->b.cx};
    EACH(n, rw->b.made) {
        add_mark(&f, *n, MADE);
        PUSH(f.cx, f.pending, *n);
    }
    EACH(each, rw->replacements) {
        f.effects.identities += replacing_needs_identity(each->old, each->successor);
        /* The one more keeps it alive, even if all its readers turn out dead. */
        set_readers(&f, each->successor, readers_of(&f, each->successor) + readers_of(&f, each->old) + 1);
        set_readers(&f, each->old, 0);
    }
    while (f.pending.count) mark_if_dead(&f, f.pending.at[--f.pending.count]);
    EACH(n, rw->b.made)
        if (!(marks_of(&f, *n) & DEAD)) PUSH(f.cx, f.effects.made, *n);
    nodes_sort(f.effects.dead);
    return f.effects;
}

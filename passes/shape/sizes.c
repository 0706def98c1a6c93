#include "passes/shape/sizes.h"

#include <assert.h>

#include "core/types/poly.h"

enum { MOST_HOLDERS = 12 };

typedef struct {
    const Dim *at;
    int count;
} Dims;

/* Something that sizes can be read from: a list of them, or a tensor whose shape they are. */
typedef struct {
    Value *value;
    bool by_shape;
} Holder;

typedef VEC(Holder) Holders;

static Dims shape_of(const Type *t) { return (Dims){t->dims, t->rank}; }
static Dims items_of(const Type *t) { return (Dims){t->items, type_length(t)}; }
static Dims held_by(Holder h) { return h.by_shape ? shape_of(&h.value->type) : items_of(&h.value->type); }
static uint64_t dims_hash(Dims dims) { return hash_bytes(dims.at, dims.count * sizeof *dims.at); }

static bool dims_same(Dims a, Dims b) {
    for (int i = 0; i < a.count && a.count == b.count; i++)
        if (!dim_same(a.at[i], b.at[i])) return false;
    return a.count == b.count;
}

static bool same_shape(const void *a, const void *b) { return type_same_shape(a, b); }

static bool same_contents(const void *a, const void *b) {
    const Type *one = a, *other = b;
    return one->dtype == other->dtype && type_same_shape(one, other) && dims_same(items_of(one), items_of(other));
}

bool is_size_arithmetic(const Value *v) {
    if (!v->type.items || !dtype_in(v->type.dtype, INDICES)) return false;
    Dims items = items_of(&v->type);
    EACH(item, items)
        if (dim_is_unknown(*item)) return false;
    return true;
}

/* A rewrite that was undone leaves erased values behind, so every use asks this first. */
static bool is_usable(const Value *v, const Node *place) { return v && value_is_ready_at(v, place); }
static bool is_gone(const Value *v) { return !v || (v->producer && v->producer->erased); }

static void add_holder(Sizes *sizes, Holder holder) {
    Dims dims = held_by(holder);
    EACH(d, dims) {
        if (!d->poly) continue;
        void **slot = map_slot_by_address(sizes->cx, &sizes->holders, d->poly);
        Holders *holders = *slot ? *slot : (*slot = NEW(sizes->cx, Holders, 1));
        int kept = 0, alike = 0;
        EACH(each, *holders) {
            if (is_gone(each->value) || (each->value == holder.value && each->by_shape == holder.by_shape)) continue;
            alike += each->by_shape == holder.by_shape;
            holders->at[kept++] = *each;
        }
        holders->count = kept;
        if (alike < MOST_HOLDERS) PUSH(sizes->cx, *holders, holder);
    }
}

/* The map's key is a copy, since a value's type may change. */
static bool put_first(Sizes *sizes, Map *map, Value *v, uint64_t hash, KeysEqual *equal) {
    if (!is_gone(map_get_hashed(map, &v->type, hash, equal))) return false;
    *map_slot_hashed(sizes->cx, map, COPY(sizes->cx, &v->type, 1), hash, equal) = v;
    return true;
}

void sizes_offer_shape(Sizes *sizes, Value *tensor) {
    const Type *t = &tensor->type;
    if (t->kind != KIND_TENSOR || t->optional || !type_has_rank(t) || type_is_static(t)) return;
    if (put_first(sizes, &sizes->by_shape, tensor, dims_hash(shape_of(t)), same_shape))
        add_holder(sizes, (Holder){tensor, true});
}

void sizes_offer_contents(Sizes *sizes, Value *v) {
    bool is_first = put_first(sizes, &sizes->by_contents, v, dims_hash(items_of(&v->type)), same_contents);
    if (is_first && v->type.dtype == DT_INT64 && v->type.rank <= 1) add_holder(sizes, (Holder){v});
}

Value *sizes_find(const Sizes *sizes, const Type *contents, const Node *place) {
    Value *v = map_get_hashed(&sizes->by_contents, contents, dims_hash(items_of(contents)), same_contents);
    return is_usable(v, place) ? v : NULL;
}

typedef struct {
    Sizes *sizes;
    Builder *b;
} Maker;

/* A scalar, if `rank` is 0; else a list. */
static Value *make(Maker *m, Dims wanted, int rank);

static Type list_type(Dims items, int rank) {
    return (Type){KIND_TENSOR, .dtype = DT_INT64, .rank = rank, .dims = {dim_of(items.count)}, .items = items.at};
}

static Value *find(const Maker *m, Dims wanted, int rank) {
    Type type = list_type(wanted, rank);
    return sizes_find(m->sizes, &type, m->b->before);
}

static Value *numbers(Maker *m, const int64_t *at, int count, int rank) {
    assert(rank || count > 0);
    return rank ? build_ints(m->b, (Ints){at, count}) : build_int(m->b, *at);
}

static Value *offered(Maker *m, Value *v) {
    if (v && is_size_arithmetic(v)) sizes_offer_contents(m->sizes, v);
    return v;
}

static Holders holders_of(const Maker *m, Dims wanted) {
    const Holders *holders = NULL;
    EACH(d, wanted)
        if (!holders && d->poly) holders = map_get_by_address(&m->sizes->holders, d->poly);
    return holders ? *holders : (Holders){0};
}

typedef enum { NOT_HELD, HELD_IN_A_RUN, HELD_APART } Location;

/* Finds each wanted size in the holder. In [b, s, 768], [s, 768] is a run, and [b, 768] is held apart. */
static Location locate(Dims wanted, Dims held, int64_t places[]) {
    for (int start = 0; start + wanted.count <= held.count; start++) {
        if (!dims_same(wanted, (Dims){held.at + start, wanted.count})) continue;
        for (int i = 0; i < wanted.count; i++) places[i] = start + i;
        return HELD_IN_A_RUN;
    }
    for (int i = 0; i < wanted.count; i++) {
        for (places[i] = 0; places[i] < held.count && !dim_same(held.at[places[i]], wanted.at[i]);) places[i]++;
        if (places[i] == held.count) return NOT_HELD;
    }
    return HELD_APART;
}

static bool shape_takes_range(const Maker *m) { return opset_version(*graph_opsets(m->b->graph), "") >= 15; }

static Value *read_from(Maker *m, Holder holder, Dims wanted, int rank) {
    int64_t places[MAX_ITEMS];
    Builder *b = m->b;
    Value *list = holder.value;
    bool is_run = locate(wanted, held_by(holder), places) == HELD_IN_A_RUN;
    if (holder.by_shape) {
        if (rank && is_run && wanted.count == list->type.rank) return BUILD(b, ONNX_Shape, list);
        if (rank && is_run && shape_takes_range(m))
            return build(b, ONNX_Shape, VALUES(list),
                         ATTRS(int_attr("start", places[0]), int_attr("end", places[0] + wanted.count)));
        Value *shape = find(m, held_by(holder), 1);
        list = shape ? shape : offered(m, BUILD(b, ONNX_Shape, list));
    }
    if (list && list->type.rank == 0) return BUILD(b, ONNX_Unsqueeze, list, build_ints(b, INTS(0)));
    return list ? BUILD(b, ONNX_Gather, list, numbers(m, places, wanted.count, rank)) : NULL;
}

/* The holder that gives the sizes in the fewest nodes, and of those the earliest. Its value is NULL if there is none.
 */
static Holder best_holder(const Maker *m, Dims wanted, int rank) {
    Holders holders = holders_of(m, wanted);
    Holder best = {0};
    int least = INT32_MAX;
    EACH(holder, holders) {
        int64_t places[MAX_ITEMS];
        bool is_scalar = !holder->by_shape && holder->value->type.rank == 0;
        if (!is_usable(holder->value, m->b->before) || (is_scalar && wanted.count > 1)) continue;
        Location location = locate(wanted, held_by(*holder), places);
        if (location == NOT_HELD) continue;
        bool at_once =
            rank && location == HELD_IN_A_RUN && (wanted.count == holder->value->type.rank || shape_takes_range(m));
        int nodes = !holder->by_shape || at_once ? 1 : 2;
        if (nodes >= least) continue;
        least = nodes;
        best = *holder;
    }
    return best;
}

static Value *combine(Maker *m, Opcode opcode, Dim a, Dim b, int rank) {
    Value *first = make(m, (Dims){&a, 1}, rank), *second = first ? make(m, (Dims){&b, 1}, rank) : NULL;
    return second ? BUILD(m->b, opcode, first, second) : NULL;
}

static Value *compute_atom(Maker *m, const Atom *atom, int rank) {
    bool truncates_alike = dim_lowest(atom->a) >= 0 && dim_lowest(atom->b) >= 0;
    switch (atom->kind) {
    case ATOM_FLOOR_DIV: return truncates_alike ? combine(m, ONNX_Div, atom->a, atom->b, rank) : NULL;
    case ATOM_DIV: return combine(m, ONNX_Div, atom->a, atom->b, rank);
    case ATOM_MOD: return combine(m, ONNX_Mod, atom->a, atom->b, rank);
    case ATOM_MIN: return combine(m, ONNX_Min, atom->a, atom->b, rank);
    case ATOM_MAX: return combine(m, ONNX_Max, atom->a, atom->b, rank);
    default: return NULL;
    }
}

/* A size that is held with another number added, such as `n + 1` where `n + 3` is wanted. */
static Dim nearby_size(const Maker *m, Dim d) {
    Holders holders = holders_of(m, (Dims){&d, 1});
    EACH(holder, holders) {
        Dims held = held_by(*holder);
        EACH(each, held)
            if (each->poly == d.poly && is_usable(holder->value, m->b->before)) return *each;
    }
    return (Dim){0, d.poly};
}

static Value *compute(Maker *m, Dim d, int rank) {
    Ctx *cx = m->b->cx;
    Dim base = nearby_size(m, d);
    if (base.number != d.number) {
        Dim offset = dim_sub(cx, d, base);
        return dim_is_number(offset) ? combine(m, ONNX_Add, base, offset, rank) : NULL;
    }
    Term last = d.poly->at[d.poly->count - 1];
    if (d.poly->count > 1) {
        Dim term = dim_of_term(cx, &last), rest = dim_sub(cx, d, term);
        return last.factor == -1 ? combine(m, ONNX_Sub, rest, dim_sub(cx, dim_of(0), term), rank)
                                 : combine(m, ONNX_Add, rest, term, rank);
    }
    if (last.factor == 1 && last.degree == 1) return compute_atom(m, last.atoms[0], rank);
    Dim factor = last.factor != 1 ? dim_of(last.factor) : dim_of_term(cx, &(Term){1, 1, {last.atoms[--last.degree]}});
    last.factor = 1;
    return combine(m, ONNX_Mul, dim_of_term(cx, &last), factor, rank);
}

/* The length of the piece to take from the front: a run of numbers, or the most that is at hand in one value. */
static int first_piece(const Maker *m, Dims rest, int most) {
    int length = 0;
    while (length < rest.count && dim_is_number(rest.at[length])) length++;
    if (length) return length;
    for (length = most; length > 0; length--)
        if (find(m, (Dims){rest.at, length}, 1)) return length;
    while (length < most && !dim_is_number(rest.at[length])) length++;
    while (length > 1 && !best_holder(m, (Dims){rest.at, length}, 1).value) length--;
    return length;
}

static Value *concatenate(Maker *m, Dims wanted) {
    Values pieces = {0};
    for (Dims rest = wanted; rest.count;) {
        int length = first_piece(m, rest, rest.count - (rest.count == wanted.count));
        Value *piece = make(m, (Dims){rest.at, length}, 1);
        if (!piece) return NULL;
        PUSH(m->b->cx, pieces, piece);
        rest = (Dims){rest.at + length, rest.count - length};
    }
    return build_concat(m->b, pieces, 0);
}

static Value *make(Maker *m, Dims wanted, int rank) {
    int64_t constant[MAX_ITEMS];
    int count = 0;
    EACH(d, wanted) {
        if (dim_is_unknown(*d)) return NULL;
        if (dim_is_number(*d)) constant[count++] = d->number;
    }
    if (count == wanted.count) return numbers(m, constant, count, rank);
    Value *found = find(m, wanted, rank);
    if (found) return found;
    Type shape = {KIND_TENSOR, .rank = rank && wanted.count <= MAX_RANK ? wanted.count : 0};
    memcpy(shape.dims, wanted.at, shape.rank * sizeof *wanted.at);
    Value *whole = map_get_hashed(&m->sizes->by_shape, &shape, dims_hash(shape_of(&shape)), same_shape);
    Holder holder = is_usable(whole, m->b->before) ? (Holder){whole, true} : (Holder){0};
    Holder best = best_holder(m, wanted, rank);
    if (best.value && (!holder.value || !best.by_shape || shape_takes_range(m))) holder = best;
    if (holder.value) return offered(m, read_from(m, holder, wanted, rank));
    return offered(m, wanted.count > 1 ? concatenate(m, wanted) : compute(m, *wanted.at, rank));
}

Value *sizes_build(Sizes *sizes, Builder *b, const Type *contents) {
    Maker m = {sizes, b};
    Value *v = sizes_find(sizes, contents, b->before);
    if (v) return v;
    v = make(&m, items_of(contents), contents->rank > 0);
    if (v && contents->rank > 1) {
        int64_t dims[MAX_RANK];
        v = build_reshape(b, v, type_sizes(contents, dims));
    }
    if (v) v = offered(&m, build_cast(b, v, contents->dtype));
    return forgive(b->cx) ? v : NULL;
}

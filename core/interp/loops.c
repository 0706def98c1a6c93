/* Loop, Scan and SequenceMap. Each runs its body once for a trip, carries some results on to the next trip, and
 * collects the others. */
#include <inttypes.h>

#include "core/interp/session.h"
#include "core/ops/op.h"

/* References to what one output of the body gave in each trip; TEMP memory. */
typedef struct {
    Tensor *at;
    int count, capacity;
} Collected;

/* The body's inputs are `skipped` of the operator's own, the carried values, and then more of its own. Its outputs are
 * the carried values and then one for each collected output. `in` holds references. */
typedef struct {
    Machine *machine;
    const Block *body;
    int skipped, carried, collected_count;
    Tensor *in, *out;
    Collected *collected;
} Trips;

static void collect(Ctx *cx, Collected *items, Tensor t) {
    if (items->count == items->capacity) {
        Tensor *larger = TEMP(cx, Tensor, items->capacity = 2 * items->count + 4);
        for (int i = 0; i < items->count; i++) larger[i] = items->at[i];
        items->at = larger;
    }
    items->at[items->count++] = t;
}

static void release_collected(Collected collected[], int count) {
    for (int i = 0; i < count; i++)
        while (collected[i].count > 0) tensor_release(&collected[i].at[--collected[i].count]);
}

static void assign(Tensor *to, Tensor t) {
    tensor_release(to);
    *to = t;
}

static bool trips_begin(Trips *trips, int inputs, int outputs) {
    Ctx *cx = trips->machine->cx;
    const Block *body = trips->body;
    trips->in = TEMP(cx, Tensor, body->inputs.count);
    trips->out = TEMP(cx, Tensor, body->outputs.count);
    trips->collected = TEMP(cx, Collected, body->outputs.count);
    if (body->inputs.count != inputs || body->outputs.count != outputs || trips->carried < 0 ||
        outputs < trips->carried)
        return fail(cx, E_BAD_MODEL, "its body has %d inputs and %d outputs, which do not fit its own",
                    body->inputs.count, body->outputs.count);
    trips->collected_count = outputs - trips->carried;
    return true;
}

static bool make_trip(Trips *trips) {
    Machine *machine = trips->machine;
    if (!machine->run_body(machine, trips->body, trips->in, trips->out)) return false;
    for (int i = 0; i < trips->carried; i++) assign(&trips->in[trips->skipped + i], trips->out[i]);
    for (int i = 0; i < trips->collected_count; i++)
        collect(machine->cx, &trips->collected[i], trips->out[trips->carried + i]);
    return true;
}

static void trips_end(Trips *trips) {
    for (int i = 0; trips->in && i < trips->body->inputs.count; i++) tensor_release(&trips->in[i]);
    release_collected(trips->collected, trips->collected_count);
}

/* What an output of the body would have been, for a loop that made no trip. A size that is not known is 0. */
static Tensor unmade_item(const Value *v) {
    Tensor item = {.kind = KIND_TENSOR, .dtype = DT_FLOAT};
    if (!v) return item;
    const Declared *declared = v->declared;
    if (declared && declared->dtype) item.dtype = declared->dtype;
    if (v->type.dtype) item.dtype = v->type.dtype;
    if (type_has_rank(&v->type))
        for (; item.rank < v->type.rank; item.rank++)
            item.dims[item.rank] = dim_is_number(v->type.dims[item.rank]) ? v->type.dims[item.rank].number : 0;
    else if (declared)
        for (; item.rank < declared->rank; item.rank++)
            item.dims[item.rank] = declared->dims[item.rank].size > 0 ? declared->dims[item.rank].size : 0;
    return item;
}

/* Joins the items along a new axis of `length`, with zeros where there are fewer. */
static bool stack(Ctx *cx, Collected items, const Value *source, int64_t new_axis, int64_t length, bool reversed,
                  Tensor *out) {
    Tensor item = items.count ? items.at[0] : unmade_item(source);
    EACH(each, items)
        if (each->kind != KIND_TENSOR || each->dtype != item.dtype ||
            !ints_equal(tensor_dims(each), tensor_dims(&item)))
            return fail(cx, E_BAD_DATA, "a scan output must be a tensor with the same shape in every trip");
    int axis;
    if (!wrap_axis(cx, new_axis, item.rank + 1, &axis)) return false;
    int64_t dims[MAX_RANK + 1];
    for (int i = 0; i <= item.rank; i++) dims[i] = i == axis ? length : item.dims[i - (i > axis)];
    if (!tensor_alloc(cx, out, item.dtype, (Ints){dims, item.rank + 1})) return false;
    if (tensor_count(out) == 0) return true;
    if (items.count < length && item.dtype != DT_STRING) memset(out->data, 0, tensor_bytes(out));
    int64_t outer = tensor_span(&item, 0, axis), inner = tensor_span(&item, axis, item.rank);
    for (int i = 0; i < items.count; i++)
        for (int64_t row = 0; row < outer; row++)
            memcpy(tensor_at(out, (row * length + (reversed ? items.count - 1 - i : i)) * inner),
                   tensor_at(&items.at[i], row * inner), inner * dtype_size(item.dtype));
    return true;
}

/* Replaces `*out` by one position of `t` along an axis. */
static bool take(Ctx *cx, const Tensor *t, int axis, int64_t index, Tensor *out) {
    int64_t dims[MAX_RANK];
    for (int i = 0; i < t->rank - 1; i++) dims[i] = t->dims[i + (i >= axis)];
    tensor_release(out);
    if (!tensor_alloc(cx, out, t->dtype, (Ints){dims, t->rank - 1})) return false;
    int64_t outer = tensor_span(t, 0, axis), inner = tensor_span(t, axis + 1, t->rank);
    for (int64_t row = 0; inner > 0 && row < outer; row++)
        memcpy(tensor_at(out, row * inner), tensor_at(t, (row * t->dims[axis] + index) * inner),
               inner * dtype_size(t->dtype));
    return true;
}

static const Value *collected_value(const Trips *trips, int nth) {
    return trips->body->outputs.at[trips->carried + nth]->value;
}

static bool within_trip_limit(Ctx *cx, int64_t trips) {
    return trips <= MAX_LOOP_TRIPS || fail(cx, E_LIMIT, "it runs past the limit of %d trips", MAX_LOOP_TRIPS);
}

/* Some exporters declare the trip number and the condition as vectors of one element. */
static bool give_scalar(Trips *trips, int input, DType dtype, int64_t value) {
    const Declared *declared = trips->body->inputs.at[input]->value->declared;
    Tensor *t = &trips->in[input];
    tensor_release(t);
    if (!tensor_alloc(trips->machine->cx, t, dtype, declared && declared->rank == 1 ? INTS(1) : NO_INTS)) return false;
    tensor_set_int(t, 0, value);
    return true;
}

/* Whether the body's condition is true in every trip, so that only the trip count ends the loop. */
static bool never_breaks(const Session *session, const Block *body) {
    const Slot *slot = body->outputs.at[0];
    while (slot && slot->block == body && slot->producer && slot->producer->kind == STEP_COPY)
        slot = slot->producer->reads.at[0];
    if (!slot || slot == body->inputs.at[1]) return slot != NULL;
    const Tensor *t = slot->value ? slot->value->type.data : NULL;
    if (slot->block != body && is_ready(session, slot)) t = tensor_in(session, slot);
    return t && t->kind == KIND_TENSOR && t->dtype == DT_BOOL && tensor_count(t) == 1 && tensor_int(t, 0);
}

/* The condition is the first carried value. As in the runtimes, the body can end the loop even if none was given. */
static bool run_loop(Trips *trips, const Node *n, const Tensor in[], Tensor out[]) {
    Ctx *cx = trips->machine->cx;
    int states = n->in_count > 2 ? n->in_count - 2 : 0;
    int64_t most = INT64_MAX, going = 1;
    trips->skipped = 1;
    trips->carried = states + 1;
    if (!trips_begin(trips, states + 2, n->out_count + 1)) return false;
    if (node_input(n, 0) && !scalar_of(cx, &in[0], "trip count", &most)) return false;
    if (node_input(n, 1) && !scalar_of(cx, &in[1], "condition", &going)) return false;
    if (going && most > MAX_LOOP_TRIPS && never_breaks(trips->machine->session, trips->body))
        return within_trip_limit(cx, most);
    for (int i = 2; i < n->in_count; i++) trips->in[i] = tensor_share(&in[i]);
    for (int64_t trip = 0; trip < most && going; trip++)
        if (!within_trip_limit(cx, trip + 1) || !give_scalar(trips, 0, DT_INT64, trip) ||
            !give_scalar(trips, 1, DT_BOOL, 1) || !make_trip(trips) ||
            !scalar_of(cx, &trips->in[1], "body's condition", &going))
            return false;
    for (int i = 0; i < states; i++) out[i] = tensor_share(&trips->in[i + 2]);
    for (int i = 0; i < trips->collected_count; i++)
        if (!stack(cx, trips->collected[i], collected_value(trips, i), 0, trips->collected[i].count, false,
                   &out[states + i]))
            return false;
    return true;
}

static int64_t entry(const Node *n, const char *attribute, int index) {
    Ints list = attr_ints(n, attribute);
    return index < list.count ? list.at[index] : 0;
}

/* One sequence. `used` of its positions are scanned, or all if that is negative. */
static bool scan_once(Trips *trips, const Node *n, const Tensor in[], int64_t used, Tensor out[]) {
    Ctx *cx = trips->machine->cx;
    int states = trips->carried, scanned = trips->body->inputs.count - states, *axes = TEMP(cx, int, scanned);
    const char *directions = n->opset < 9 ? "directions" : "scan_input_directions";
    const Tensor *sources = in + states;
    for (int i = 0; i < scanned; i++) {
        if (sources[i].kind != KIND_TENSOR) return fail(cx, E_BAD_DATA, "a scan input must be a tensor");
        if (!wrap_axis(cx, entry(n, "scan_input_axes", i), sources[i].rank, &axes[i])) return false;
        if (sources[i].dims[axes[i]] != sources[0].dims[axes[0]])
            return fail(cx, E_BAD_DATA, "its scan inputs must have one length");
    }
    int64_t length = sources[0].dims[axes[0]];
    if (used > length) return fail(cx, E_BAD_DATA, "a length of %" PRId64 " is past the end of the sequence", used);
    if (used < 0) used = length;
    if (!within_trip_limit(cx, used)) return false;
    for (int i = 0; i < states; i++) assign(&trips->in[i], tensor_share(&in[i]));
    for (int64_t trip = 0; trip < used; trip++) {
        for (int i = 0; i < scanned; i++)
            if (!take(cx, &sources[i], axes[i], entry(n, directions, i) ? used - 1 - trip : trip,
                      &trips->in[states + i]))
                return false;
        if (!make_trip(trips)) return false;
    }
    for (int i = 0; i < states; i++) out[i] = tensor_share(&trips->in[i]);
    for (int i = 0; i < trips->collected_count && ok(cx); i++)
        stack(cx, trips->collected[i], collected_value(trips, i), entry(n, "scan_output_axes", i), length,
              entry(n, "scan_output_directions", i), &out[states + i]);
    release_collected(trips->collected, trips->collected_count);
    return ok(cx);
}

/* In opset 8 every input and output has a batch axis in front, and each sequence may have its own length. */
static bool scan_batches(Trips *trips, const Node *n, const Tensor *lengths, const Tensor in[], Tensor out[]) {
    Ctx *cx = trips->machine->cx;
    int count = trips->body->inputs.count;
    int64_t batch = in[0].dims[0];
    for (int i = 0; i < count; i++)
        if (in[i].kind != KIND_TENSOR || in[i].rank == 0 || in[i].dims[0] != batch)
            return fail(cx, E_BAD_DATA, "its inputs must be tensors with one batch size");
    if (tensor_present(lengths) && (lengths->dtype != DT_INT64 || tensor_count(lengths) != batch))
        return fail(cx, E_BAD_DATA, "it needs one int64 length for each sequence of the batch");
    if (!within_trip_limit(cx, batch)) return false;
    Tensor *row = TEMP(cx, Tensor, count);
    Collected *rows = TEMP(cx, Collected, n->out_count);
    for (int64_t item = 0; item < batch && ok(cx); item++) {
        for (int i = 0; i < count && ok(cx); i++) take(cx, &in[i], 0, item, &row[i]);
        if (ok(cx)) scan_once(trips, n, row, tensor_present(lengths) ? tensor_int(lengths, item) : -1, out);
        for (int i = 0; i < n->out_count; i++) {
            collect(cx, &rows[i], out[i]);
            out[i] = (Tensor){0};
        }
    }
    for (int i = 0; i < n->out_count && ok(cx); i++)
        stack(cx, rows[i], trips->body->outputs.at[i]->value, 0, batch, false, &out[i]);
    for (int i = 0; i < count; i++) tensor_release(&row[i]);
    release_collected(rows, n->out_count);
    return ok(cx);
}

static bool run_scan(Trips *trips, const Node *n, const Tensor in[], Tensor out[]) {
    int inputs = n->in_count - (n->opset < 9);
    int64_t scanned = attr_int(n, "num_scan_inputs");
    if (scanned < 1 || scanned > inputs)
        return fail(trips->machine->cx, E_BAD_MODEL, "num_scan_inputs must be from 1 to %d", inputs);
    trips->carried = inputs - (int)scanned;
    if (!trips_begin(trips, inputs, n->out_count)) return false;
    return n->opset < 9 ? scan_batches(trips, n, &in[0], in + 1, out) : scan_once(trips, n, in, -1, out);
}

static bool run_sequence_map(Trips *trips, const Node *n, const Tensor in[], Tensor out[]) {
    Ctx *cx = trips->machine->cx;
    if (!trips_begin(trips, n->in_count, n->out_count)) return false;
    if (in[0].kind != KIND_SEQUENCE) return fail(cx, E_BAD_DATA, "its first input must be a sequence");
    int64_t length = in[0].dims[0];
    for (int i = 0; i < n->in_count; i++)
        if (in[i].kind == KIND_SEQUENCE && in[i].dims[0] != length)
            return fail(cx, E_BAD_DATA, "its sequences must have one length");
    for (int64_t item = 0; item < length; item++) {
        for (int i = 0; i < n->in_count; i++)
            assign(&trips->in[i], tensor_share(in[i].kind == KIND_SEQUENCE ? (Tensor *)in[i].data + item : &in[i]));
        if (!make_trip(trips)) return false;
    }
    for (int i = 0; i < n->out_count; i++) {
        const Tensor *items = trips->collected[i].at;
        DType dtype = length ? items[0].dtype : unmade_item(collected_value(trips, i)).dtype;
        if (!sequence_alloc(cx, &out[i], dtype, length)) return false;
        for (int64_t item = 0; item < length; item++) {
            if (items[item].kind != KIND_TENSOR || items[item].dtype != dtype)
                return fail(cx, E_BAD_DATA, "its body must give tensors of one type");
            ((Tensor *)out[i].data)[item] = tensor_share(&items[item]);
        }
    }
    return true;
}

bool loop_run(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    const Node *n = step->node;
    Trips trips = {machine, step->body};
    bool done = (node_is(n, ONNX_Loop)   ? run_loop
                 : node_is(n, ONNX_Scan) ? run_scan
                                         : run_sequence_map)(&trips, n, inputs, outputs);
    trips_end(&trips);
    if (done) return true;
    for (int i = 0; i < n->out_count; i++) tensor_release(&outputs[i]);
    return error_prefix(&machine->cx->error, "%s", node_label(machine->cx, n));
}

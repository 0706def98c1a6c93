#include "passes/edit/edits.h"

#include "core/graph/history.h"
#include "core/ops/op.h"
#include "passes/edit/interface.h"
#include "passes/edit/place.h"
#include "passes/engine/rules.h"
#include "passes/rewrite/origin.h"

typedef struct {
    Ctx *cx;
    Model *model;
    EmitScope weights;
    Revision revision;
    const Edit *edit;
    Place place;
} Editor;

static Value *port_of(const Editor *editor, Values ports, const char *side) {
    int port = editor->edit->port;
    if (port < ports.count && ports.at[port]) return ports.at[port];
    fail(editor->cx, E_USAGE, "it has no %s %d; it has %d, counted from 0", side, port, ports.count);
    return NULL;
}

static Node *lone_node(const Editor *editor) {
    const Place *place = &editor->place;
    if (place->nodes.count == 1) return place->nodes.at[0];
    fail(editor->cx, E_USAGE, "it is a module of %d nodes; name one of them, such as '%s'", place->nodes.count,
         place->nodes.at[0]->name);
    return NULL;
}

static Node *last_node(const Place *place) { return place->nodes.at[place->nodes.count - 1]; }

static void name_new_nodes(const Editor *editor, Nodes made) {
    Ctx *cx = editor->cx;
    const Edit *edit = editor->edit;
    const Origin *origin = origin_new(cx, "edit", editor->place.nodes);
    const Node *old = last_node(&editor->place);
    const char *stem = editor->place.nodes.count == 1 ? node_handle(old) : format(cx, "%s/edit", edit->place);
    EACH(each, made) {
        Node *n = *each;
        bool last = each == &made.at[made.count - 1];
        const char *wanted = last && edit->name ? edit->name : format(cx, "%s_%s", stem, n->op_type);
        if (last && !edit->name && edit->kind == EDIT_REPLACE && editor->place.nodes.count == 1)
            n->name = old->name;
        else
            node_set_name(cx, n, fresh_node_name(cx, editor->model, wanted));
        n->origin = origin;
        n->metadata = old->metadata;
    }
}

/* The expression reads `arguments` as x, x1, x2 and so on. */
static bool emit(const Editor *editor, Builder *b, Values arguments, int outputs, Values *results) {
    Ctx *cx = editor->cx;
    EmitScope scope = {.attrs_from = editor->place.nodes.count == 1 ? editor->place.nodes.at[0] : NULL};
    EACH(weight, editor->weights.values) PUSH(cx, scope.values, *weight);
    for (int i = 0; i < arguments.count; i++)
        PUSH(cx, scope.values, (NamedValue){i ? format(cx, "x%d", i) : "x", arguments.at[i]});
    if (!emit_expression(b, "expression", str_of(editor->edit->text), &scope, outputs, results)) return false;
    name_new_nodes(editor, b->made);
    history_note_made(cx, editor->model, b->made);
    return true;
}

static bool replace_outputs(Editor *editor, Values results) {
    Ctx *cx = editor->cx;
    const Place *place = &editor->place;
    for (int i = 0; i < place->outputs.count; i++) {
        Value *old = place->outputs.at[i], *successor = i < results.count ? results.at[i] : NULL;
        if (!value_is_needed(old)) continue;
        if (!successor)
            return fail(cx, E_USAGE,
                        "its result '%s' is read too, and nothing would take its place; use `replace` with one "
                        "expression for each result",
                        old->name);
        graph_replace(cx, old, successor);
    }
    for (int i = place->nodes.count - 1; i >= 0; i--) graph_erase_if_dead(cx, place->nodes.at[i]);
    return true;
}

static bool erase(Editor *editor) {
    Value *input = port_of(editor, editor->place.inputs, "input");
    return input && replace_outputs(editor, VALUES(input));
}

static bool replace(Editor *editor) {
    const Place *place = &editor->place;
    Builder b = {editor->cx, place->graph, last_node(place), .folds = true};
    int read = place->outputs.count;
    while (read > 1 && !value_is_needed(place->outputs.at[read - 1])) read--;
    Values results = {0};
    return emit(editor, &b, place->inputs, read ? read : 1, &results) && replace_outputs(editor, results);
}

typedef VEC(Use) Uses;

static Uses uses_of(Ctx *cx, const Value *v) {
    Uses uses = {0};
    EACH_USE(use, v) PUSH(cx, uses, *use);
    return uses;
}

static bool insert_before(Editor *editor) {
    const Place *place = &editor->place;
    Value *input = port_of(editor, place->inputs, "input");
    if (!input) return false;
    Uses uses = uses_of(editor->cx, input);
    Builder b = {editor->cx, place->graph, place->nodes.at[0], .folds = true};
    Values results = {0};
    if (!emit(editor, &b, VALUES(input), 1, &results)) return false;
    EACH(use, uses) {
        bool other_port =
            place->nodes.count == 1 && use->node == place->nodes.at[0] && use->index != editor->edit->port;
        if (place_holds(place, use->node) && !other_port)
            node_set_input(editor->cx, use->node, use->index, results.at[0]);
    }
    return true;
}

/* The new result takes over the old one's readers and its name, so the new nodes are given theirs back afterwards. */
static bool insert_after(Editor *editor) {
    Ctx *cx = editor->cx;
    Value *output = port_of(editor, editor->place.outputs, "output");
    if (!output) return false;
    int first_new_node = editor->model->node_count;
    Builder b = {cx, editor->place.graph, output->producer->next, .folds = true};
    Values results = {0};
    if (!emit(editor, &b, VALUES(output), 1, &results)) return false;
    Uses uses = uses_of(cx, output);
    graph_replace(cx, output, results.at[0]);
    EACH(use, uses)
        if (use->node->id >= first_new_node || place_holds(&editor->place, use->node))
            node_set_input(cx, use->node, use->index, output);
    return true;
}

static void add_if_named(Ctx *cx, Values *found, Values values, const char *name) {
    EACH(v, values)
        if ((*v)->name && same((*v)->name, name) && !value_is_omitted(*v)) PUSH(cx, *found, *v);
}

static void add_named_in(Ctx *cx, Values *found, const Graph *g, const char *name) {
    add_if_named(cx, found, g->inputs, name);
    add_if_named(cx, found, g->weights, name);
    EACH_NODE(n, g) {
        add_if_named(cx, found, (Values){n->out, n->out_count}, name);
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) add_named_in(cx, found, attr->graph, name);
    }
}

/* In any graph. Listing all values for each edit would take far more memory. */
static Values tensors_named(Ctx *cx, const Model *model, const char *name) {
    Values found = {0};
    if (!map_get(&model->value_names, name)) return found;
    add_named_in(cx, &found, model->graph, name);
    EACH(function, model->functions) add_named_in(cx, &found, (*function)->body, name);
    return found;
}

/* A tensor of that name in the node's own graph or one around it. */
static Value *visible_tensor(Ctx *cx, const Node *reader, const char *name) {
    Values values = tensors_named(cx, reader->graph->model, name);
    EACH(v, values)
        if (node_ancestor_in(reader, (*v)->graph)) return *v;
    Names known = {0};
    values = model_values(cx, reader->graph->model);
    EACH(v, values)
        if (node_ancestor_in(reader, (*v)->graph)) PUSH(cx, known, (*v)->name);
    fail(cx, E_USAGE, "it can see no tensor '%s'%s", name, did_you_mean(cx, name, known));
    return NULL;
}

static bool reconnect(Editor *editor) {
    Ctx *cx = editor->cx;
    Node *n = lone_node(editor);
    Value *old = n ? port_of(editor, editor->place.inputs, "input") : NULL;
    Value *source = old ? visible_tensor(cx, n, editor->edit->text) : NULL;
    if (!source) return false;
    node_set_input(cx, n, editor->edit->port, source);
    history_note_changed(cx, n);
    return true;
}

/* JSON does not tell 1 from 1.0. */
static Attr as_kind(Ctx *cx, Attr attr, AttrKind kind) {
    if (attr.kind == ATTR_INT && kind == ATTR_FLOAT) return float_attr(attr.name, (float)attr.i);
    if (attr.kind != ATTR_INTS || kind != ATTR_FLOATS) return attr;
    float *floats = NEW(cx, float, attr.ints.count);
    for (int i = 0; i < attr.ints.count; i++) floats[i] = (float)attr.ints.at[i];
    return floats_attr(attr.name, (Floats){floats, attr.ints.count});
}

static bool set_attribute(Editor *editor) {
    Ctx *cx = editor->cx;
    Node *n = lone_node(editor);
    if (!n) return false;
    const Attr *given = &editor->edit->attr, *old = attrs_find(n->attrs, given->name);
    const AttrDef *def = n->op ? op_attr(n->op, given->name, n->opset) : NULL;
    if (old && attr_subgraph(old)) return fail(cx, E_USAGE, "'%s' is a subgraph; edit the nodes in it", given->name);
    if (!def && !old && (n->op || given->kind == ATTR_OTHER)) {
        Names known = {0};
        for (const AttrDef *each = n->op ? n->op->attrs : NULL; each && each->attr.name; each++)
            PUSH(cx, known, each->attr.name);
        return fail(cx, E_USAGE, "%s has no attribute '%s' at opset %d%s", n->op_type, given->name, n->opset,
                    did_you_mean(cx, given->name, known));
    }
    AttrList attrs = {0};
    EACH(attr, n->attrs)
        if (attr != old) PUSH(cx, attrs, *attr);
    if (given->kind != ATTR_OTHER)
        PUSH(cx, attrs, as_kind(cx, *given, def ? def->attr.kind : old ? old->kind : given->kind));
    node_set_attrs(cx, n, (Attrs){attrs.at, attrs.count});
    return !n->op || node_fits_schema(cx, n);
}

static bool rename_node(Editor *editor) {
    Ctx *cx = editor->cx;
    const char *name = editor->edit->text;
    Node *n = place_find(&editor->revision, editor->edit->place, &editor->place) ? lone_node(editor) : NULL;
    if (!n) return false;
    for (const Node *other = map_get(&editor->model->node_names, name) ? n->graph->first : NULL; other;
         other = other->next)
        if (other != n && same(other->name, name))
            return fail(cx, E_USAGE, "another node is called '%s' already", name);
    node_set_name(cx, n, name);
    revision_refile(&editor->revision, n);
    return true;
}

/* A tensor goes before a node of the same name, since inputs and outputs are what people rename. */
static bool rename_anything(Editor *editor) {
    Ctx *cx = editor->cx;
    const Edit *edit = editor->edit;
    Values named = tensors_named(cx, editor->model, edit->place);
    bool taken = !same(edit->place, edit->text) && tensors_named(cx, editor->model, edit->text).count;
    if (!named.count) return rename_node(editor);
    if (taken) return fail(cx, E_USAGE, "another tensor is called '%s' already", edit->text);
    EACH(v, named) value_set_name(cx, *v, edit->text);
    return true;
}

static bool apply_edit(Editor *editor) {
    static bool (*const actions[])(Editor *) = {
        [EDIT_ERASE] = erase,     [EDIT_BEFORE] = insert_before, [EDIT_AFTER] = insert_after,
        [EDIT_REPLACE] = replace, [EDIT_CONNECT] = reconnect,    [EDIT_SET] = set_attribute,
    };
    const Edit *edit = editor->edit;
    history_enter(editor->cx, editor->model, (Change){"edit"});
    if (edit->kind == EDIT_RENAME) return rename_anything(editor);
    return place_find(&editor->revision, edit->place, &editor->place) && actions[edit->kind](editor) &&
           revision_settle(&editor->revision, editor->place.graph);
}

static bool blame(Ctx *cx, int number, const Edit *edit) {
    if (!error_is_fatal(cx->error.code)) cx->error.code = E_USAGE;
    return error_prefix(&cx->error, "edit %d, at '%s'", number, edit->place);
}

/* Only a full inference sees a fault on a loop's first trip. Where that is cheap, it runs after each edit, so that the
 * error names the right one. */
static bool infer_after_edit(Editor *editor, int edit_count) {
    enum { MOST_INFERRED_AFRESH = 100000 };
    if (editor->revision.has_subgraphs && (int64_t)edit_count * editor->model->node_count <= MOST_INFERRED_AFRESH)
        return revision_infer_all(&editor->revision);
    return revision_infer(&editor->revision, editor->place.graph ? editor->place.graph : editor->model->graph);
}

bool edits_apply(Ctx *cx, Model *model, Edits edits, NamedTensors weights) {
    Editor editor = {cx, model, .revision = {cx, model}};
    Names places = {0};
    EACH(edit, edits) PUSH(cx, places, edit->place);
    if (!revision_begin(&editor.revision, places)) return false;
    EACH(weight, weights) {
        Value *v = graph_add_weight(cx, model->graph, fresh_value_name(cx, model, weight->name), &weight->tensor);
        PUSH(cx, editor.weights.values, (NamedValue){format(cx, "$%s", weight->name), v});
    }
    /* One edit may break a shape that a later one mends, so an error is put down to the edit after which the model
     * stayed broken. */
    Error broken = {0};
    for (int i = 0; i < edits.count; i++) {
        editor.edit = &edits.at[i];
        editor.place = (Place){0};
        if (!in_time(cx) || !apply_edit(&editor)) return blame(cx, i + 1, editor.edit);
        if (infer_after_edit(&editor, edits.count)) {
            error_clear(&broken);
            continue;
        }
        blame(cx, i + 1, editor.edit);
        if (!broken.code) broken = cx->error;
        if (!forgive(cx)) return false;
    }
    model_name_values(cx, model);
    if (!revision_infer_all(&editor.revision) && !error_is_fatal(cx->error.code)) {
        cx->error.code = E_USAGE;
        error_prefix(&cx->error, "after the edits");
        if (broken.code) cx->error = broken;
    }
    graph_sweep_weights(model->graph);
    refresh_output_types(cx, model);
    return ok(cx);
}

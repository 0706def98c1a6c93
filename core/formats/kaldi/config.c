/* Lines such as: component-node name=tdnn1 component=affine1 input=Append(Offset(input, -1), input) */
#include <stdlib.h>

#include "core/formats/kaldi/kaldi.h"

enum { DEEPEST_DESCRIPTOR = 64, MOST_TERMS = 1000000 };

typedef struct {
    Ctx *cx;
    Map nodes;
    const char *at; /* in the descriptor that is being read */
    int64_t terms;
} Parser;

/* A value runs up to the word before the next '='. */
static const char *setting(Ctx *cx, const char *line, const char *key) {
    const char *wanted = format(cx, " %s=", key), *value = strstr(line, wanted);
    if (!value) {
        fail(cx, E_BAD_MODEL, "it lacks '%s='", key);
        return "";
    }
    value += strlen(wanted);
    const char *end = strchr(value, '=');
    while (end && end > value && *end != ' ') end--;
    if (!end) end = value + strlen(value);
    while (end > value && end[-1] == ' ') end--;
    return str_copy(cx, (Str){value, end - value});
}

static double number_in(Ctx *cx, const char *word, bool whole) {
    char *end;
    double number = strtod(word, &end);
    if (!*word || *end ||
        (whole && !(number >= -MOST_FRAMES_AWAY && number <= MOST_FRAMES_AWAY && number == (int)number)))
        fail(cx, E_BAD_MODEL, "'%s' should be a %s", word,
             whole ? format(cx, "whole number up to %d", MOST_FRAMES_AWAY) : "number");
    return ok(cx) ? number : 0;
}

static bool accept(Parser *p, char wanted) {
    p->at += strspn(p->at, " ");
    return ok(p->cx) && *p->at == wanted && p->at++;
}

static void require(Parser *p, char wanted) {
    if (!accept(p, wanted)) fail(p->cx, E_BAD_MODEL, "expected '%c' before '%.20s'", wanted, p->at);
}

static const char *take_word(Parser *p) {
    p->at += strspn(p->at, " ");
    Str word = {p->at, strcspn(p->at, " (),")};
    p->at += word.size;
    return str_copy(p->cx, word);
}

static int64_t take_argument(Parser *p) {
    require(p, ',');
    return (int64_t)number_in(p->cx, take_word(p), true);
}

static Descriptor *descriptor_new(Parser *p, DescriptorKind kind, Descriptor *part, int64_t number) {
    Descriptor *d = COPY(p->cx, (&(Descriptor){kind, .number = number}), 1);
    if (part) PUSH(p->cx, d->parts, part);
    p->terms++;
    return d;
}

static Descriptor *node_named(Parser *p, const char *name) {
    Descriptor *d = descriptor_new(p, D_NODE, NULL, 0);
    d->node = map_get(&p->nodes, name);
    if (!d->node || d->node->kind == NODE_OUTPUT) fail(p->cx, E_BAD_MODEL, "there is no node '%s' to read", name);
    return d;
}

static Descriptor *parse_descriptor(Parser *p, int depth);

/* Only time is modelled. The index x is always 0 outside image models. */
static void parse_arguments(Parser *p, Descriptor *d, int depth) {
    Ctx *cx = p->cx;
    if (d->kind == D_CONST || d->kind == D_SCALE) d->factor = number_in(cx, take_word(p), false);
    if (d->kind == D_SCALE) require(p, ',');
    if (d->kind != D_CONST) PUSH(cx, d->parts, parse_descriptor(p, depth + 1));
    bool takes_more = d->kind == D_APPEND || d->kind == D_SUM || d->kind == D_SWITCH;
    while ((takes_more || (d->kind == D_FAILOVER && d->parts.count < 2)) && accept(p, ','))
        PUSH(cx, d->parts, parse_descriptor(p, depth + 1));
    bool of_time = d->kind != D_AT_FRAME || (accept(p, ',') && same(take_word(p), "t"));
    if (d->kind == D_CONST || d->kind == D_OFFSET || d->kind == D_ROUND || d->kind == D_AT_FRAME)
        d->number = take_argument(p);
    if ((d->kind == D_OFFSET && *p->at == ',' && take_argument(p)) || (!of_time && d->number))
        fail(cx, E_UNSUPPORTED, "the index x is not supported");
    if (!of_time) d->kind = D_OFFSET;
    if ((d->kind == D_CONST || d->kind == D_ROUND) && d->number <= 0)
        fail(cx, E_BAD_MODEL, "a width or a modulus must be positive");
}

static Descriptor *parse_descriptor(Parser *p, int depth) {
    static const char *const functions[] = {
        [D_APPEND] = "Append",         [D_SUM] = "Sum",           [D_CONST] = "Const",
        [D_SCALE] = "Scale",           [D_FAILOVER] = "Failover", [D_IF_DEFINED] = "IfDefined",
        [D_OFFSET] = "Offset",         [D_SWITCH] = "Switch",     [D_ROUND] = "Round",
        [D_AT_FRAME] = "ReplaceIndex",
    };
    const char *word = take_word(p);
    if (depth > DEEPEST_DESCRIPTOR)
        fail(p->cx, E_LIMIT, "a descriptor nests deeper than the limit of %d", DEEPEST_DESCRIPTOR);
    if (!accept(p, '(')) return node_named(p, word);
    Descriptor *d = descriptor_new(p, D_APPEND, NULL, 0);
    while ((int)d->kind < COUNT_OF(functions) && !same(functions[d->kind], word)) d->kind++;
    if ((int)d->kind == COUNT_OF(functions))
        fail(p->cx, E_BAD_MODEL, "'%s' is no descriptor", word);
    else
        parse_arguments(p, d, depth);
    require(p, ')');
    return d;
}

/* A component that reads several frames gets them side by side. */
static Descriptor *with_frames_of(Parser *p, const Component *component, Descriptor *input, int64_t input_terms) {
    Ints required, offsets = component_offsets(p->cx, component, &required);
    if (!offsets.count) return input;
    Descriptor *frames = descriptor_new(p, D_APPEND, NULL, 0);
    p->terms += input_terms * offsets.count;
    EACH(offset, offsets) {
        bool needed = false;
        EACH(each, required) needed |= *each == *offset;
        Descriptor *frame = descriptor_new(p, D_OFFSET, input, *offset);
        PUSH(p->cx, frames->parts, needed ? frame : descriptor_new(p, D_IF_DEFINED, frame, 0));
    }
    return frames;
}

static void read_inputs(Parser *p, const Net *net, NetNode *node, const char *line) {
    Ctx *cx = p->cx;
    if (node->kind == NODE_INPUT || node->kind == NODE_RANGE)
        node->width = (int64_t)number_in(cx, setting(cx, line, "dim"), true);
    if (node->kind == NODE_RANGE) {
        node->offset = (int64_t)number_in(cx, setting(cx, line, "dim-offset"), true);
        node->input = node_named(p, setting(cx, line, "input-node"));
    }
    if (node->kind == NODE_INPUT || node->kind == NODE_RANGE) {
        if (node->width <= 0 || node->offset < 0) fail(cx, E_BAD_MODEL, "its dimensions must be positive");
        return;
    }
    if (node->kind == NODE_COMPONENT) {
        const char *name = setting(cx, line, "component");
        if (!(node->component = map_get(&net->components, name)))
            fail(cx, E_BAD_MODEL, "there is no component '%s'", name);
        /* These read nothing, whatever the line says. */
        if (!ok(cx) || same(node->component->type, "DropoutMaskComponent") ||
            same(node->component->type, "ConstantComponent"))
            return;
    }
    int64_t terms_before = p->terms;
    p->at = setting(cx, line, "input");
    node->input = parse_descriptor(p, 0);
    require(p, '\0');
    if (node->component && ok(cx))
        node->input = with_frames_of(p, node->component, node->input, p->terms - terms_before);
    if (p->terms > MOST_TERMS) fail(cx, E_LIMIT, "the descriptors are past the limit of %d terms", MOST_TERMS);
}

static NetNode *declare_node(Parser *p, const char *line) {
    static const char *const kinds[] = {[NODE_INPUT] = "input-node ",
                                        [NODE_COMPONENT] = "component-node ",
                                        [NODE_RANGE] = "dim-range-node ",
                                        [NODE_OUTPUT] = "output-node "};
    NetNode *node = NEW(p->cx, NetNode, 1);
    while ((int)node->kind < COUNT_OF(kinds) && !starts_with(line, kinds[node->kind])) node->kind++;
    if ((int)node->kind == COUNT_OF(kinds)) fail(p->cx, E_BAD_MODEL, "it declares no kind of node that nnet3 has");
    node->name = setting(p->cx, line, "name");
    if (!*node->name || map_get(&p->nodes, node->name)) fail(p->cx, E_BAD_MODEL, "each node needs a name of its own");
    map_put(p->cx, &p->nodes, node->name, node);
    return node;
}

bool nnet3_parse_config(Ctx *cx, Net *net) {
    Parser p = {cx};
    Names lines = {0};
    char *text = str_copy(cx, net->config);
    for (char *line; (line = strsep(&text, "\r\n"));) {
        for (char *tab = line; (tab = strchr(tab, '\t'));) *tab = ' ';
        line[strcspn(line, "#")] = '\0';
        if (line[strspn(line, " ")]) PUSH(cx, lines, line + strspn(line, " "));
    }
    EACH(line, lines) {
        PUSH(cx, net->nodes, declare_node(&p, *line));
        if (!ok(cx)) return error_prefix(&cx->error, "the line '%.100s'", *line);
    }
    for (int i = 0; i < lines.count; i++) {
        read_inputs(&p, net, net->nodes.at[i], lines.at[i]);
        if (!ok(cx)) return error_prefix(&cx->error, "node '%s'", net->nodes.at[i]->name);
    }
    return true;
}

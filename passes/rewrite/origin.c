#include "passes/rewrite/origin.h"

#define MARK "graphlathe: "
#define FROM " from "
#define SEPARATOR ", "

/* A long chain that folds into one node would otherwise cost quadratic time and space. */
enum { MOST_SOURCES = 24 };

const char *node_handle(const Node *n) {
    return *n->name || !n->out_count || !n->out[0]->name ? n->name : n->out[0]->name;
}

static void add_source(Ctx *cx, Origin *origin, const char *name) {
    if (*name && origin->sources.count < MOST_SOURCES && !names_have(origin->sources, name))
        PUSH(cx, origin->sources, name);
}

const Origin *origin_new(Ctx *cx, const char *rule, Nodes sources) {
    Origin *origin = NEW(cx, Origin, 1);
    origin->rule = rule;
    EACH(source, sources) {
        const Origin *earlier = (*source)->origin;
        if (!earlier)
            add_source(cx, origin, node_handle(*source));
        else
            EACH(name, earlier->sources) add_source(cx, origin, *name);
    }
    return origin;
}

/* The origin's line is the doc string's last. */
static const char *origin_line(const char *doc) {
    const char *newline = doc ? strrchr(doc, '\n') : NULL, *line = newline ? newline + 1 : doc;
    return line && starts_with(line, MARK) ? line : NULL;
}

static void record(Ctx *cx, Node *n) {
    const char *doc = n->doc ? n->doc : "", *stale = origin_line(doc);
    Text text = {0};
    text_append(cx, &text, (Str){doc, stale ? (size_t)(stale - doc) : strlen(doc)});
    if (text.size && !stale) text_append(cx, &text, str_of("\n"));
    size_t start = text.size;
    text_printf(cx, &text, MARK "%s" FROM "%s", n->origin->rule, names_join(cx, n->origin->sources, SEPARATOR));
    for (char *c = text.data + start; (c = strchr(c, '\n'));) *c = ' ';
    n->doc = text.data;
}

void origins_record(Ctx *cx, Model *model) {
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g)
            if (n->origin) record(cx, n);
}

const Origin *origin_recorded(Ctx *cx, const Node *n) {
    const char *line = origin_line(n->doc), *from = line ? strstr(line, FROM) : NULL;
    if (!from || from < line + strlen(MARK)) return NULL;
    Origin *origin = NEW(cx, Origin, 1);
    origin->rule = str_copy(cx, (Str){line + strlen(MARK), from - line - strlen(MARK)});
    for (const char *name = from + strlen(FROM), *end; name; name = end ? end + strlen(SEPARATOR) : NULL) {
        end = strstr(name, SEPARATOR);
        add_source(cx, origin, end ? str_copy(cx, (Str){name, end - name}) : name);
    }
    return origin;
}

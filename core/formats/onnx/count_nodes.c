/* A node's messages take fifty times its shortest text, so a long text has its nodes counted before any is made. */
#include "core/formats/onnx/parse_values.h"

enum { SHORTEST_NODE = sizeof "=A()" - 1, MOST_BRACKETS = 16 * MAX_GRAPH_DEPTH };

static void skip_string(Scanner *s) {
    while (s->at < s->end && *s->at != '"') s->at += *s->at == '\\' && s->at + 1 < s->end ? 2 : 1;
    s->at += s->at < s->end;
}

/* Only a node's inputs stand in round brackets directly inside curly ones. Brackets that do not match, or nest too
 * deep, are left for the parser to refuse. */
bool within_node_limit(Scanner s) {
    if (s.end - s.at <= (int64_t)SHORTEST_NODE * MAX_NODES) return true;
    char open[MOST_BRACKETS] = {0};
    int depth = 0, nodes = 0;
    while (!scan_at_end(&s) && depth >= 0 && depth + 1 < MOST_BRACKETS) {
        char c = *s.at++;
        if (c == '(' && open[depth] == '{' && ++nodes > MAX_NODES)
            return fail(s.cx, E_LIMIT, "the model is past the limit of %d nodes", MAX_NODES);
        if (c == '"') skip_string(&s);
        if (c == '=') scan_accept(&s, '>');
        if (c == '(' || c == '{' || c == '<') open[++depth] = c;
        if (c == ')' || c == '}' || c == '>') depth--;
    }
    return true;
}

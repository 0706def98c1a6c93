/* The lists of nodes are text, since as arrays they made a job with little else to do a quarter slower. */
#include "api/report/provenance_json.h"

#include "api/json/escape.h"

/* More nodes than any page can draw. A job's whole report must stay under the daemon's limit. */
enum { MOST_BYTES = 8 << 20 };

/* The nodes that have one fate and the same rules. */
typedef struct {
    const char *fate; /* NULL for added nodes */
    const RuleList *rules;
    Text nodes;
} Group;

typedef struct {
    VEC(Group *) list;
    Map by_rules; /* to a Group for each kind of fate */
} Groups;

json_t *node_numbers_json(Nodes nodes) {
    json_t *list = json_array();
    EACH(n, nodes)
        if (node_number(*n) != NO_NUMBER) json_array_append_new(list, json_integer(node_number(*n)));
    return list;
}

void set_node_number(json_t *object, const char *key, int number) {
    if (number != NO_NUMBER) json_object_set_new(object, key, json_integer(number));
}

/* `kind` is FATE_COUNT for added nodes. */
static Text *list_for(Ctx *cx, Groups *groups, const RuleList *rules, FateKind kind) {
    void **by_kind = map_slot_by_address(cx, &groups->by_rules, rules);
    if (!*by_kind) *by_kind = NEW(cx, Group, FATE_COUNT + 1);
    Group *group = (Group *)*by_kind + kind;
    if (!group->rules) {
        *group = (Group){kind == FATE_COUNT ? NULL : fate_name(kind), rules};
        PUSH(cx, groups->list, group);
    }
    return &group->nodes;
}

/* Returns how many bytes that took. */
static size_t append_number(Ctx *cx, Text *text, char separator, int number) {
    char digits[16], *end = digits + sizeof digits, *at = end;
    do *--at = (char)('0' + number % 10);
    while (number /= 10);
    if (text->size) *--at = separator;
    text_append(cx, text, (Str){at, end - at});
    return end - at;
}

static json_t *groups_json(const Groups *groups) {
    json_t *list = json_array();
    EACH(group, groups->list) {
        json_t *rules = json_array();
        for (const RuleList *each = (*group)->rules; each->earlier; each = each->earlier)
            json_array_insert_new(rules, 0, json_of_text(each->rule));
        json_t *nodes = json_stringn_nocheck((*group)->nodes.data, (*group)->nodes.size);
        json_array_append_new(list,
                              json_pack("{s:s*, s:o, s:o}", "fate", (*group)->fate, "rules", rules, "nodes", nodes));
    }
    return list;
}

json_t *provenance_json(Ctx *cx, Provenance *provenance, const Model *model) {
    Groups fates = {0}, added = {0};
    bool *is_original = NEW(cx, bool, model->node_count); /* by id: it is an original node, if a changed one */
    size_t bytes = 0;
    for (int number = 0; number < model->history->originals.count && bytes < MOST_BYTES; number++) {
        Fate fate = fate_of_original(provenance, &model->history->originals.at[number]);
        Text *list = list_for(cx, &fates, fate.rules, fate.kind);
        bytes += append_number(cx, list, ' ', number);
        EACH(n, fate.successors) {
            bytes += append_number(cx, list, n == fate.successors.at ? '>' : ',', model_node_number(model, (*n)->id));
            is_original[(*n)->id] |= fate.kind < FATE_REPLACED;
        }
    }
    Nodes nodes = model_counted_nodes(cx, model);
    EACH(n, nodes)
        if (!is_original[(*n)->id] && bytes < MOST_BYTES)
            bytes += append_number(cx, list_for(cx, &added, history_rules(cx, *n), FATE_COUNT), ' ', node_number(*n));
    if (bytes >= MOST_BYTES) return NULL;
    return json_pack("{s:o, s:o}", "fates", groups_json(&fates), "added", groups_json(&added));
}

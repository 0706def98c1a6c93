#include <stdlib.h>
#include <strings.h>

#include "core/formats/import/import.h"

static int compare_types(const void *a, const void *b) {
    const char *one = (*(const Mapping *const *)a)->type, *other = (*(const Mapping *const *)b)->type;
    int order = strcasecmp(one, other);
    return order ? order : strcmp(one, other);
}

/* Types that become the same operators share a row. */
static void add_table(Ctx *cx, Text *text, const Framework *framework) {
    VEC(const Mapping *) all = {0};
    for (const Mapping *const *table = framework->tables; *table; table++)
        for (const Mapping *mapping = *table; mapping->type; mapping++) PUSH(cx, all, mapping);
    if (all.count) qsort(all.at, all.count, sizeof *all.at, compare_types);
    text_printf(cx, text, "\n## %s\n\n| operators | become |\n| --- | --- |\n", framework->title);
    Names shown = {0};
    EACH(mapping, all) {
        const char *becomes = (*mapping)->becomes;
        if (names_have(shown, becomes)) continue;
        PUSH(cx, shown, becomes);
        Names types = {0};
        EACH(other, all)
            if (same((*other)->becomes, becomes)) PUSH(cx, types, (*other)->type);
        text_printf(cx, text, "| `%s` | %s |\n", names_join(cx, types, "`, `"), *becomes ? becomes : "nothing");
    }
}

const char *import_tables_markdown(Ctx *cx) {
    Text text = {0};
    Names done = {0};
    for (const Format *const *each = formats; *each; each++) {
        const Framework *framework = (*each)->framework;
        if (!framework || names_have(done, framework->title)) continue;
        PUSH(cx, done, framework->title);
        add_table(cx, &text, framework);
    }
    return text_string(&text);
}

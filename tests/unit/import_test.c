#include "core/formats/import/import.h"

#include <stdlib.h>

#include "core/base/file.h"
#include "core/formats/output.h"
#include "tests/unit/unit.h"

#define DOCS_PATH "docs/tables/mappings.md"
#define TABLES_MARK "<!-- `make mapping-docs` writes the rest of this page. -->\n"

static void scale(SourceOp *op) {
    Value *scaled = BUILD(op->b, "Mul", op->in.at[0], scalar_like(op, op->in.at[0], take_float(op, "by", 1)));
    give(op, BUILD(op->b, "Relu", scaled));
}

static const Mapping mappings[] = {
    {"scale", scale, "Mul, Relu", 1, "lr"},
    {"copy", translate_vanishing, "", 1},
    {0},
};
static const Framework toy = {"Toy", (const Mapping *const[]){mappings, NULL}, "debug_*"};

static Import *started(Value **x) {
    Import *import = import_begin(cx, &toy, "toy");
    *x = import_input(import, "x", DT_FLOAT, INTS(-1, 3), (const char *[]){"batch", NULL});
    return import;
}

START_TEST(nodes_keep_their_scopes_and_outputs_their_names) {
    Value *x;
    Import *import = started(&x);
    SourceOp op = {"block/scale", "scale", VALUES(x),
                   ATTRS(int_attr("by", 2), int_attr("lr", 0), int_attr("debug_id", 7))};
    ASSERT_OK(import_op(import, &op));
    import_output(import, "y", op.out.at[0]);
    import_output(import, "again", op.out.at[0]);
    Model *model = import_finish(import);
    ASSERT_OK(model);
    const char *text = model_print(cx, model, (PrintOptions){0});
    static const char *const wanted[] = {"(float[batch,3] x) => (float[batch,3] y, float[batch,3] again)",
                                         "[\"block/scale/Mul\"]", "[\"block/scale\"] y = Relu", "again = Identity(y)"};
    for (int i = 0; i < COUNT_OF(wanted); i++) ck_assert_msg(strstr(text, wanted[i]), "no %s in %s", wanted[i], text);
}

START_TEST(what_is_not_understood_is_refused) {
    Value *x;
    Import *import = started(&x);
    ASSERT_FAILS(import_op(import, &(SourceOp){"a", "scale", VALUES(x), ATTRS(int_attr("lrn", 1))}), E_UNSUPPORTED,
                 "node 'a' (scale): its attribute 'lrn'");
    ASSERT_FAILS(import_op(import, &(SourceOp){"a", "scale", VALUES(x), ATTRS(string_attr("by", "2"))}), E_BAD_MODEL,
                 "'by'");
    ASSERT_FAILS(import_op(import, &(SourceOp){"a", "copy"}), E_BAD_MODEL, "needs 1 inputs");
    static const char *const nodes[][2] = {{"warp", "a"}, {"copy", "b"}, {"fold", "c"}, {"warp", "d"}};
    for (int i = 0; i < COUNT_OF(nodes); i++) import_check(import, nodes[i][0], nodes[i][1]);
    ASSERT_FAILS(import_all_known(import), E_UNSUPPORTED, "warp (a, d); fold (c)");
}

START_TEST(the_docs_list_the_mappings) {
    Str mapped;
    ASSERT_OK(file_map(cx, DOCS_PATH, &mapped));
    const char *docs = str_copy(cx, mapped), *mark = strstr(docs, TABLES_MARK), *tables = import_tables_markdown(cx);
    ck_assert_ptr_nonnull(mark);
    const char *written = mark + strlen(TABLES_MARK);
    if (!getenv("REWRITE_DOCS")) {
        ck_assert_msg(same(written, tables), DOCS_PATH " is out of date; run `make mapping-docs`");
        return;
    }
    Output *output = output_open(cx, DOCS_PATH);
    ASSERT_OK(output);
    output_write(output, docs, written - docs);
    output_write(output, tables, strlen(tables));
    ASSERT_OK(output_close(output));
}

SUITE(import, nodes_keep_their_scopes_and_outputs_their_names, what_is_not_understood_is_refused,
      the_docs_list_the_mappings)

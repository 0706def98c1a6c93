#include "server/cli/module_tree.h"

#include "api/json/escape.h"
#include "core/graph/module.h"
#include "core/ops/op.h"
#include "server/cli/terminal.h"

enum { MOST_LINES = 60, DEEPEST = 8 };

typedef struct Branch {
    const char *path;
    int nodes;
    VEC(struct Branch *) children;
} Branch;

typedef struct {
    Branch root;
    Map by_path;
    int at_depth[DEEPEST];
} Tree;

static void count_node(Ctx *cx, Tree *tree, const char *module) {
    Branch *parent = &tree->root;
    const char *end = module;
    for (int depth = 0; *end && depth < DEEPEST; depth++) {
        end += (depth > 0) + strcspn(end + (depth > 0), ".");
        const char *path = str_copy(cx, (Str){module, end - module});
        Branch *branch = map_get(&tree->by_path, path);
        if (!branch) {
            branch = COPY(cx, &(Branch){path}, 1);
            map_put(cx, &tree->by_path, path, branch);
            PUSH(cx, parent->children, branch);
            tree->at_depth[depth]++;
        }
        branch->nodes++;
        parent = branch;
    }
}

static void print_children(Ctx *cx, const Branch *parent, int depth, int levels) {
    for (int i = 0; depth < levels && i < parent->children.count && i < MOST_LINES; i++) {
        const Branch *branch = parent->children.at[i];
        printf("  %-40s %7s\n", format(cx, "%*s%s", 2 * depth, "", printable(cx, branch->path, "")),
               count_text(cx, branch->nodes));
        print_children(cx, branch, depth + 1, levels);
    }
    if (!depth && parent->children.count > MOST_LINES) printf("  and %d more\n", parent->children.count - MOST_LINES);
}

void print_module_tree(Ctx *cx, Model *model) {
    modules_assign(cx, model);
    Tree tree = {0};
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g)
            if (n->module && !node_is(n, ONNX_Constant)) count_node(cx, &tree, n->module);
    if (!tree.root.children.count) return;
    int levels = 1;
    for (int lines = tree.at_depth[0]; levels < DEEPEST && lines + tree.at_depth[levels] <= MOST_LINES; levels++)
        lines += tree.at_depth[levels];
    printf("\n%s\n", styled(cx, stdout, BOLD, "Modules"));
    print_children(cx, &tree.root, 0, levels);
}

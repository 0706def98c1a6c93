/* Variables. A checkpoint is an index, which is a LevelDB table from keys to entries, and files of raw data. */
#include "core/formats/tensorflow/crc32c.h"
#include "core/formats/tensorflow/snappy.h"
#include "core/formats/tensorflow/translator.h"

#define TABLE_MAGIC "\x57\xFB\x80\x8B\x24\x75\x47\xDB"
#define INDEX_SUFFIX ".index"
#define SAVED_INDEX "variables/variables" INDEX_SUFFIX

enum { FOOTER_BYTES = 48, MAGIC_BYTES = 8, RESTART_BYTES = 4, TRAILER_BYTES = 5, SNAPPY = 1 };

typedef struct Checkpoint {
    const char *prefix; /* of its files' names */
    Str table;
    Map entries; /* Str by key */
    int shards;
    bool fails_checksum; /* told after the table is parsed, so that fuzzing still reaches the parser */
    int64_t memory_left; /* keys share their starts, so a small table could name endless long ones */
} Checkpoint;

bool is_checkpoint_index(Str contents) {
    return contents.size >= FOOTER_BYTES &&
           memcmp(contents.data + contents.size - MAGIC_BYTES, TABLE_MAGIC, MAGIC_BYTES) == 0;
}

static bool damaged(Ctx *cx) {
    return fail(cx, E_BAD_MODEL, "the checkpoint's index is truncated or damaged; copy it again");
}

/* A handle is a block's offset and size. The block ends with its restart points, and then a byte for its compression
 * and the checksum of all that. */
static bool take_block(Ctx *cx, Checkpoint *checkpoint, Str *handle, Str *records) {
    Str table = checkpoint->table;
    uint64_t offset, size;
    uint32_t restarts, checksum;
    if (!take_varint(handle, &offset) || !take_varint(handle, &size) || offset >= table.size ||
        size >= table.size - offset || table.size - offset - size < TRAILER_BYTES)
        return damaged(cx);
    memcpy(&checksum, table.data + offset + size + 1, sizeof checksum);
    checkpoint->fails_checksum |= checksum != masked_crc32c((Str){table.data + offset, size + 1});
    Str block = {table.data + offset, size};
    char compression = table.data[offset + size];
    if (compression && !(compression == SNAPPY && snappy_expand(cx, &block))) return damaged(cx);
    if (block.size < RESTART_BYTES || (checkpoint->memory_left -= (int64_t)block.size) < 0) return damaged(cx);
    memcpy(&restarts, block.data + block.size - RESTART_BYTES, sizeof restarts);
    if (restarts >= block.size / RESTART_BYTES) return damaged(cx);
    *records = (Str){block.data, block.size - (restarts + 1) * (size_t)RESTART_BYTES};
    return true;
}

/* `key` holds the one before. False at the end too. */
static bool take_record(Ctx *cx, Checkpoint *checkpoint, Str *records, Str *key, Str *value) {
    uint64_t shared, own, size;
    if (!records->size) return false;
    if (!take_varint(records, &shared) || !take_varint(records, &own) || !take_varint(records, &size) ||
        shared > key->size || own > records->size || size > records->size - own ||
        (checkpoint->memory_left -= (int64_t)(shared + own + sizeof *value)) < 0)
        return damaged(cx);
    char *joined = NEW(cx, char, shared + own + 1);
    memcpy(joined, key->data, shared);
    memcpy(joined + shared, records->data, own);
    *key = (Str){joined, shared + own};
    *value = (Str){records->data + own, size};
    *records = (Str){records->data + own + size, records->size - own - size};
    return true;
}

static bool read_table(Ctx *cx, Checkpoint *checkpoint) {
    Str table = checkpoint->table, index = {0}, records = {0}, last = str_of(""), handle, value;
    if (!is_checkpoint_index(table)) return damaged(cx);
    Str footer = {table.data + table.size - FOOTER_BYTES, FOOTER_BYTES};
    if (!take_block(cx, checkpoint, &footer, &records) || !take_block(cx, checkpoint, &footer, &index)) return false;
    while (ok(cx) && take_record(cx, checkpoint, &index, &last, &handle) &&
           take_block(cx, checkpoint, &handle, &records))
        for (Str key = str_of(""); take_record(cx, checkpoint, &records, &key, &value);)
            if (strlen(key.data) == key.size) map_put(cx, &checkpoint->entries, key.data, COPY(cx, &value, 1));
    const Str *bytes = map_get(&checkpoint->entries, "");
    const Tf__CheckpointHeader *header =
        bytes && ok(cx) ? proto_unpack(cx, &tf__checkpoint_header__descriptor, *bytes) : NULL;
    if (!header || checkpoint->fails_checksum) return damaged(cx);
    checkpoint->shards = header->num_shards;
    return !header->endianness || fail(cx, E_UNSUPPORTED, "the checkpoint is big-endian; save it on another machine");
}

static Checkpoint *open_checkpoint(Translator *t) {
    Ctx *cx = t->cx;
    const MappedFile *index = t->saved_model ? bundle_companion(cx, t->bundle, SAVED_INDEX, "variables")
                                             : bundle_find(cx, t->bundle, is_checkpoint_index, "checkpoint", NULL);
    if (!index) {
        fail(cx, E_BAD_MODEL,
             "the graph is not frozen; put its checkpoint (NAME.index and NAME.data-*) beside it, or freeze it");
        return NULL;
    }
    const char *name = t->saved_model ? SAVED_INDEX : path_last_part(index->name), *dot = strrchr(name, '.');
    Checkpoint *checkpoint = NEW(cx, Checkpoint, 1);
    *checkpoint = (Checkpoint){dot ? str_copy(cx, (Str){name, dot - name}) : name, index->contents,
                               .memory_left = (16 << 20) + MAX_MESSAGE_GROWTH * (int64_t)index->contents.size};
    return read_table(cx, checkpoint) ? checkpoint : NULL;
}

Value *tf_variable(Translator *t, const TfNode *node) {
    Ctx *cx = t->cx;
    if (!t->checkpoint && !(t->checkpoint = open_checkpoint(t))) return NULL;
    const Str *bytes = map_get(&t->checkpoint->entries, node->stored ? node->stored : node->name);
    if (!bytes)
        fail(cx, E_BAD_MODEL, "the checkpoint has no value for it; send the one that was saved with this graph");
    const Tf__CheckpointEntry *entry = bytes ? proto_unpack(cx, &tf__checkpoint_entry__descriptor, *bytes) : NULL;
    if (!entry) return NULL;
    DType dtype = tf_dtype(cx, entry->dtype);
    if (entry->n_slices || dtype == DT_STRING)
        fail(cx, E_UNSUPPORTED, "a variable of strings, or in partitions, is not supported");
    const char *shard =
        format(cx, "%s.data-%05d-of-%05d", t->checkpoint->prefix, entry->shard_id, t->checkpoint->shards);
    const MappedFile *file = ok(cx) ? bundle_companion(cx, t->bundle, shard, "variables") : NULL;
    if (!file) return NULL;
    if ((uint64_t)entry->offset > file->contents.size || (uint64_t)entry->size > file->contents.size - entry->offset) {
        fail(cx, E_BAD_MODEL, "'%s' is truncated, or belongs to another model; copy it again", file->name);
        return NULL;
    }
    Str contents = {file->contents.data + entry->offset, entry->size};
    if (entry->has_crc32c && entry->crc32c != masked_crc32c(contents)) {
        fail(cx, E_BAD_MODEL, "'%s' is damaged, or belongs to another model (a wrong checksum); copy it again",
             file->name);
        return NULL;
    }
    Ints dims = tf_dims(cx, entry->shape);
    return import_weight_bytes(t->import, node->name, dtype, dims.count < 0 ? NO_INTS : dims, contents);
}

/* The key that an assignment's value is read from: Assign(variable, RestoreV2(file, keys, slices)). NULL if none. */
static const char *restored_key(Ctx *cx, const TfNode *node) {
    if (!starts_with(node->op, "Assign") || node->in.count != 2) return NULL;
    Port value = tf_origin(node->in.at[1]);
    if (!tf_is(value.node, "RestoreV2") || value.node->in.count != 3) return NULL;
    const Tf__Tensor *keys = tf_attr(tf_origin(value.node->in.at[1]).node, "value")->tensor;
    if (!keys || !keys->n_string_val) return NULL;
    return str_copy(
        cx,
        proto_str(
            keys->string_val[(size_t)value.index < keys->n_string_val ? (size_t)value.index : keys->n_string_val - 1]));
}

/* TensorFlow 2 restores in a function, whose arguments are the variables. */
static void find_keys_in(Translator *t, TfNodes nodes, int depth) {
    EACH(each, nodes) {
        TfNode *node = *each;
        const char *key = restored_key(t->cx, node);
        if (key) tf_origin(node->in.at[0]).node->stored = key;
        if (!tf_attr(node, "f")->func || depth == MAX_GRAPH_DEPTH || node->marked) continue;
        node->marked = true;
        const TfGraph *function = tf_function(t, node, "f", node->in.count);
        if (!function) return;
        find_keys_in(t, function->nodes, depth + 1);
        for (int i = 0; i < node->in.count; i++)
            if (function->arguments.at[i]->stored)
                tf_origin(node->in.at[i]).node->stored = function->arguments.at[i]->stored;
    }
}

bool tf_find_stored_keys(Translator *t, TfNode *restore) {
    Ctx *cx = t->cx;
    TfNodes reached = {0};
    Map seen = {0};
    PUSH(cx, reached, restore);
    for (int next = 0; next < reached.count; next++) {
        const TfNode *node = reached.at[next];
        for (int i = 0; i < node->in.count + node->controls.count; i++) {
            TfNode *earlier = i < node->in.count ? node->in.at[i].node : node->controls.at[i - node->in.count];
            void **mark = map_slot_by_address(cx, &seen, earlier);
            if (!*mark) PUSH(cx, reached, earlier);
            *mark = earlier;
        }
    }
    find_keys_in(t, reached, 0);
    return ok(cx);
}

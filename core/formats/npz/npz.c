/* An .npz file is a zip of .npy files. */
#include <inttypes.h>

#include "core/base/file.h"
#include "core/formats/format.h"
#include "core/formats/npz/npy.h"
#include "core/formats/npz/zip.h"
#include "core/formats/tensors.h"

static const char *array_name(Ctx *cx, const char *member) {
    size_t size = strlen(member), suffix = strlen(".npy");
    return size >= suffix && same(member + size - suffix, ".npy") ? str_copy(cx, (Str){member, size - suffix}) : member;
}

static bool read_arrays(Ctx *cx, Str bytes, NamedTensors *tensors) {
    ZipMembers members = {0};
    if (str_starts(bytes, NPY_MAGIC))
        PUSH(cx, members, (ZipMember){"", bytes});
    else if (!bytes.size || is_lfs_pointer(bytes))
        return fail(cx, E_BAD_DATA, "it is %s", lookalike_of(bytes));
    else if (!str_starts(bytes, "PK"))
        return fail(cx, E_BAD_DATA, "it is not an .npz file; save the arrays with numpy.savez");
    else if (!zip_read(cx, bytes, &members))
        return false;
    EACH(member, members) {
        if (path_is_litter(member->name) || (!member->contents.size && !*path_last_part(member->name))) continue;
        NamedTensor array = {array_name(cx, member->name)};
        if (!npy_decode(cx, member->contents, &array.tensor))
            return *array.name && error_prefix(&cx->error, "the array '%s'", array.name);
        PUSH(cx, *tensors, array);
    }
    return true;
}

bool npz_read(Ctx *cx, const char *path, NamedTensors *tensors) {
    Str bytes;
    if (!file_map(cx, path, &bytes)) return false;
    return read_arrays(cx, bytes, tensors) || error_prefix(&cx->error, "%s", path_last_part(path));
}

static void add_array(ZipWriter *zip, const char *name, const Tensor *t) {
    Str head, body;
    Tensor held = {0};
    if (t->kind == KIND_MAP) {
        add_array(zip, format(zip->cx, "%s.keys", name), map_keys(t));
        add_array(zip, format(zip->cx, "%s.values", name), map_values(t));
    } else if (t->kind == KIND_SEQUENCE) {
        for (int64_t i = 0; i < t->dims[0]; i++)
            add_array(zip, format(zip->cx, "%s.%" PRId64, name, i), (Tensor *)t->data + i);
    } else if (tensor_present(t) && npy_encode(zip->cx, t, &head, &body, &held)) {
        zip_add(zip, format(zip->cx, "%s.npy", name), head, body);
    }
    tensor_release(&held);
}

bool npz_write(Ctx *cx, const char *path, NamedTensors tensors) {
    ZipWriter zip = {cx, output_open(cx, path)};
    if (!zip.output) return false;
    EACH(array, tensors) add_array(&zip, array->name, &array->tensor);
    return zip_finish(&zip);
}

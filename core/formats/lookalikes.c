/* Files that people send in the belief that they are models which we read. */
#include <ctype.h>
#include <strings.h>

#include "core/formats/format.h"

#define EXPORT_FROM_PYTORCH "export the model with torch.onnx.export"

static bool has_at(Str s, size_t offset, const char *magic, size_t size) {
    return s.size >= offset + size && memcmp(s.data + offset, magic, size) == 0;
}
#define HAS_AT(s, offset, magic) has_at(s, offset, magic, sizeof(magic) - 1)

static bool holds_early(Str s, size_t within, const char *word) {
    return memmem(s.data, s.size < within ? s.size : within, word, strlen(word));
}

static Str without_leading_space(Str s) {
    for (s = str_without_bom(s); s.size && isspace((unsigned char)*s.data); s.size--) s.data++;
    return s;
}

static bool starts_in_any_case(Str s, const char *prefix) {
    return s.size >= strlen(prefix) && strncasecmp(s.data, prefix, strlen(prefix)) == 0;
}

bool is_lfs_pointer(Str contents) {
    return contents.size < 1024 && str_starts(str_without_bom(contents), "version https://git-lfs");
}

static const char *other_framework(Str s) {
    if (HAS_AT(s, 0, "PK\3\4") && (holds_early(s, 512, "/data.pkl") || holds_early(s, 512, "/data/weights/")))
        return "a PyTorch checkpoint or TorchScript archive, which needs PyTorch to open; " EXPORT_FROM_PYTORCH;
    if (HAS_AT(s, 0, "\x80") && s.size > 2 && s.data[1] >= 2 && s.data[1] <= 5)
        return "a Python pickle, such as an old PyTorch checkpoint; " EXPORT_FROM_PYTORCH;
    if (HAS_AT(s, 5, "\0\0\0{\""))
        return "a safetensors file, which holds weights but no graph; " EXPORT_FROM_PYTORCH
               " or optimum-cli export onnx";
    if (HAS_AT(s, 0, "GGUF")) return "a GGUF file, which holds weights but no graph; export the original model to ONNX";
    if (HAS_AT(s, 4, "TFL3"))
        return "a TensorFlow Lite model; send the SavedModel that it was made from, or convert it with tf2onnx "
               "--tflite";
    if (HAS_AT(s, 4, "ORTM")) return "in ONNX Runtime's own .ort format; send the .onnx file that it was made from";
    if (HAS_AT(s, 0, "\x89HDF\r\n"))
        return "an HDF5 file, as Keras saves; call model.export(folder) in Keras, and send that SavedModel";
    if (HAS_AT(s, 0, "\x93NUMPY")) return "a NumPy array, not a model; arrays go in as samples or weights";
    if (HAS_AT(s, 0, "ftrt") || HAS_AT(s, 0, "ptrt"))
        return "a TensorRT engine; send the ONNX model that it was built from";
    return NULL;
}

const char *lookalike_of(Str contents) {
    Str text = without_leading_space(contents);
    if (!text.size) return "empty; check that the export or the download finished";
    if (is_lfs_pointer(contents))
        return "a Git LFS pointer, not the file itself; run 'git lfs pull', or download the file";
    if (starts_in_any_case(text, "<!doctype html") || starts_in_any_case(text, "<html") ||
        starts_in_any_case(text, "<head"))
        return "an HTML page, not a model; download the raw file (on Hugging Face, /resolve/ in place of /blob/)";
    if (starts_in_any_case(text, "<?xml"))
        return "XML, such as a server's error message or an OpenVINO model; send the ONNX model itself";
    if (HAS_AT(contents, 0, "\xFF\xFE") || HAS_AT(contents, 0, "\xFE\xFF"))
        return "UTF-16 text, as PowerShell's '>' writes; save text as UTF-8, and copy a binary model as it is";
    if (HAS_AT(contents, 0, "7z\xBC\xAF") || HAS_AT(contents, 0, "Rar!")) return "a 7z or RAR archive; use tar or zip";
    const char *known = other_framework(contents);
    if (!known && contents.size < 256 && *contents.data == '@')
        return "only a file's name; with curl, use -F model=@FILE or --data-binary @FILE";
    return known;
}

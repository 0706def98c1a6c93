#include "core/formats/onnx/onnx.h"
#include "tests/unit/unit.h"

#define BYTES(literal) ((Str){literal, sizeof(literal) - 1})

static void *unpack_tensor(Str bytes) { return proto_unpack(cx, &onnx__tensor__descriptor, bytes); }
static void *unpack_model(Str bytes) { return proto_unpack(cx, &onnx__model__descriptor, bytes); }

static Str wrapped(int field, Str inner) {
    Text text = {0};
    text_printf(cx, &text, "%c", field << 3 | 2);
    for (size_t size = inner.size, more = true; more; size >>= 7) {
        more = size > 0x7F;
        text_append(cx, &text, (Str){&(char){(char)((size & 0x7F) | more << 7)}, 1});
    }
    text_append(cx, &text, inner);
    return (Str){text.data, text.size};
}

START_TEST(weights_stay_in_the_upload) {
    Str raw = BYTES("\x4A\x04wxyz"), packed = BYTES("\x22\x08ijklmnop");
    const Onnx__Tensor *one = unpack_tensor(raw), *other = unpack_tensor(packed);
    ck_assert_ptr_eq(one->raw_data.data, raw.data + 2);
    ck_assert_uint_eq(one->raw_data.len, 4);
    ck_assert_ptr_eq(other->float_data, packed.data + 2);
    ck_assert_uint_eq(other->n_float_data, 2);
}

START_TEST(numbers_that_come_in_pieces_are_joined) {
    const Onnx__Tensor *tensor = unpack_tensor(BYTES("\x25wxyz\x22\x08ijklmnop\x25qrst"));
    ck_assert_uint_eq(tensor->n_float_data, 4);
    ck_assert_mem_eq(tensor->float_data, "wxyzijklmnopqrst", 16);
}

START_TEST(lists_keep_their_order_when_their_items_lie_apart) {
    Str bytes = BYTES("\x40\x01\x40\x96\x01\x4A\x01x\x4A\x00\x42\x02\x03\x04\x40\x05\x18\x07\x4A\x02yz");
    const Onnx__Attribute *attr = proto_unpack(cx, &onnx__attribute__descriptor, bytes);
    ck_assert(ints_equal((Ints){attr->ints, (int)attr->n_ints}, INTS(1, 150, 3, 4, 5)));
    ck_assert_uint_eq(attr->n_strings, 3);
    ck_assert(str_equal(proto_str(attr->strings[0]), BYTES("x")) && attr->strings[1].len == 0);
    ck_assert(str_equal(proto_str(attr->strings[2]), BYTES("yz")) && attr->i == 7);
    ASSERT_FAILS(proto_unpack(cx, &onnx__attribute__descriptor, BYTES("\x40\x01\x40\x96")), E_BAD_MODEL, "truncated");
}

START_TEST(bad_bytes_are_refused_with_their_cause) {
    ASSERT_FAILS(unpack_model(BYTES("\x08\x08\x3A\x10\x12")), E_BAD_MODEL, "truncated");
    ASSERT_FAILS(unpack_model(BYTES("\x3A\x02\x12\x10")), E_BAD_MODEL, "damaged at byte 2");
    ASSERT_FAILS(unpack_model(BYTES("\x3A\x00\x3A\x00")), E_BAD_MODEL, "'graph' is given twice");
    ASSERT_FAILS(unpack_model(BYTES("\x12\x03x\0y")), E_BAD_MODEL, "NUL");
    ASSERT_FAILS(unpack_model(BYTES("\x38\x01")), E_BAD_MODEL, "wrong encoding");
    ASSERT_FAILS(unpack_tensor(BYTES("\x22\x03xyz")), E_BAD_MODEL, "wrong encoding");
    ASSERT_FAILS(unpack_tensor(BYTES("\x0A\x02\x01\x80")), E_BAD_MODEL, "byte 3: a number is malformed");
    ASSERT_FAILS(unpack_tensor(BYTES("\x0A\x01\x80")), E_BAD_MODEL, "byte 2: a number is malformed");
}

START_TEST(depth_and_growth_have_limits) {
    Str graph = str_of("");
    for (int i = 0; i < MAX_MESSAGE_DEPTH; i++) graph = wrapped(1, wrapped(5, wrapped(6, graph)));
    ASSERT_FAILS(unpack_model(wrapped(7, graph)), E_LIMIT, "nests");
    Text nodes = {0};
    for (int i = 0; i < 500000; i++) text_append(cx, &nodes, BYTES("\x0A\x00"));
    ASSERT_FAILS(unpack_model(wrapped(7, (Str){nodes.data, nodes.size})), E_LIMIT, "empty");
}

START_TEST(text_has_all_its_spellings) {
    const char *text = "\xEF\xBB\xBF# a comment\r\nname: 'a\\n' \"\\101\\x42\\u00e9\"; ints: [1, -2] ints: 0x10,\n"
                       "floats: 1.5f floats: -inf t < dims: 3 raw_data: '\\000z' > later { deep: [{a: B}] } g: {}";
    const Onnx__Attribute *attr = proto_parse_text(cx, &onnx__attribute__descriptor, str_of(text));
    ASSERT_OK(attr);
    ck_assert_str_eq(attr->name, "a\nAB\xC3\xA9");
    ck_assert(ints_equal((Ints){attr->ints, (int)attr->n_ints}, INTS(1, -2, 16)));
    ck_assert(attr->n_floats == 2 && attr->floats[0] == 1.5F && attr->floats[1] < -1e38F);
    ck_assert(attr->g && attr->t->has_raw_data && str_equal(proto_str(attr->t->raw_data), BYTES("\0z")));
    ck_assert_str_eq(proto_unknown_field(cx, attr), "'later'");
    ck_assert_ptr_null(proto_unknown_field(cx, attr->t));
}

START_TEST(text_errors_give_the_place) {
    const ProtoType *type = &onnx__attribute__descriptor;
    ASSERT_FAILS(proto_parse_text(cx, type, str_of("i: 1\n  f: x")), E_BAD_MODEL,
                 "line 2, column 6: expected a number");
    ASSERT_FAILS(proto_parse_text(cx, type, str_of("i: 1 i: 2")), E_BAD_MODEL, "given twice");
    ASSERT_FAILS(proto_parse_text(cx, type, str_of("type: 4294967296")), E_BAD_MODEL, "whole number");
    ASSERT_FAILS(proto_parse_text(cx, type, str_of("g { name: 'x")), E_BAD_MODEL, "closing quote");
    ASSERT_FAILS(proto_parse_text(cx, type, str_of("g { node {")), E_BAD_MODEL, "truncated");
}

SUITE(protobuf, weights_stay_in_the_upload, numbers_that_come_in_pieces_are_joined,
      lists_keep_their_order_when_their_items_lie_apart, bad_bytes_are_refused_with_their_cause,
      depth_and_growth_have_limits, text_has_all_its_spellings, text_errors_give_the_place)

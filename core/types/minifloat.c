#include "core/types/minifloat.h"

#include <math.h>

typedef enum {
    IEEE,          /* the highest exponent holds infinity and NaN */
    NAN_AT_TOP,    /* no infinity; all ones is NaN */
    NAN_AT_SIGN,   /* no infinity, and NaN in the place of negative zero */
    ALWAYS_FINITE, /* neither */
} Specials;

typedef struct {
    int fraction_bits, bias;
    Specials specials;
} Format;

static const Format formats[DT_COUNT] = {
    [DT_FLOAT16] = {10, 15, IEEE},
    [DT_BFLOAT16] = {7, 127, IEEE},
    [DT_FLOAT8E5M2] = {2, 15, IEEE},
    [DT_FLOAT8E4M3FN] = {3, 7, NAN_AT_TOP},
    [DT_FLOAT8E4M3FNUZ] = {3, 8, NAN_AT_SIGN},
    [DT_FLOAT8E5M2FNUZ] = {2, 16, NAN_AT_SIGN},
    [DT_FLOAT6E2M3] = {3, 1, ALWAYS_FINITE},
    [DT_FLOAT6E3M2] = {2, 3, ALWAYS_FINITE},
    [DT_FLOAT4E2M1] = {1, 1, ALWAYS_FINITE},
};

enum { EXPONENT_ONLY_BIAS = 127, EXPONENT_ONLY_NAN = 255 };

static unsigned sign_bit(DType dtype) { return 1U << (dtypes[dtype].bits - 1); }
static unsigned infinity_bits(DType dtype) { return sign_bit(dtype) - (1U << formats[dtype].fraction_bits); }

double minifloat_decode(DType dtype, unsigned bits) {
    if (dtype == DT_FLOAT8E8M0) return bits == EXPONENT_ONLY_NAN ? NAN : ldexp(1, (int)bits - EXPONENT_ONLY_BIAS);
    Format format = formats[dtype];
    unsigned magnitude = bits & (sign_bit(dtype) - 1), one = 1U << format.fraction_bits;
    double sign = bits & sign_bit(dtype) ? -1 : 1;
    if (format.specials == IEEE && magnitude >= infinity_bits(dtype))
        return magnitude == infinity_bits(dtype) ? sign * INFINITY : NAN;
    if (format.specials == NAN_AT_TOP && magnitude == sign_bit(dtype) - 1) return NAN;
    if (format.specials == NAN_AT_SIGN && bits == sign_bit(dtype)) return NAN;
    int exponent = (int)(magnitude / one);
    unsigned significand = magnitude % one + (exponent ? one : 0);
    return sign * ldexp(significand, (exponent ? exponent : 1) - format.bias - format.fraction_bits);
}

static unsigned encode_exponent_only(double value, bool saturate) {
    const DTypeInfo *info = &dtypes[DT_FLOAT8E8M0];
    if (isnan(value)) return EXPONENT_ONLY_NAN;
    double held = fmin(fmax(fabs(value), info->lowest), info->highest);
    if (held != fabs(value) && !saturate) return EXPONENT_ONLY_NAN;
    int exponent = ilogb(held);
    return exponent + (held > ldexp(1, exponent)) + EXPONENT_ONLY_BIAS;
}

/* The sum lets a fraction that rounds up carry into the exponent, and covers subnormals too. */
static unsigned encode_magnitude(Format format, double magnitude) {
    int exponent = ilogb(fmax(magnitude, ldexp(1, 1 - format.bias)));
    unsigned significand = (unsigned)nearbyint(ldexp(magnitude, format.fraction_bits - exponent));
    return ((unsigned)(exponent + format.bias - 1) << format.fraction_bits) + significand;
}

static unsigned encode_nan(DType dtype, unsigned sign) {
    switch (formats[dtype].specials) {
    case IEEE: return sign | infinity_bits(dtype) | 1U << (formats[dtype].fraction_bits - 1);
    case NAN_AT_TOP: return sign | (sign_bit(dtype) - 1);
    default: return sign_bit(dtype);
    }
}

unsigned minifloat_encode(DType dtype, double value, bool saturate) {
    if (dtype == DT_FLOAT8E8M0) return encode_exponent_only(value, saturate);
    Format format = formats[dtype];
    unsigned sign = signbit(value) ? sign_bit(dtype) : 0;
    if (isnan(value)) return encode_nan(dtype, sign);
    unsigned largest = encode_magnitude(format, dtypes[dtype].highest);
    unsigned magnitude = encode_magnitude(format, fmin(fabs(value), 2 * dtypes[dtype].highest));
    if (magnitude == 0 && format.specials == NAN_AT_SIGN) return 0;
    if (magnitude <= largest) return sign | magnitude;
    if (saturate || format.specials == ALWAYS_FINITE) return sign | largest;
    return format.specials == IEEE ? sign | infinity_bits(dtype) : encode_nan(dtype, sign);
}

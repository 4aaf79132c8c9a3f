/* The functions that generated code may call, separated by blank lines. */

/* Four partial sums shorten the loop and reduce the rounding error. */
static float compute_dot_product(const float *left, const float *right, int32_t length)
{
    float sum0 = 0.0f, sum1 = 0.0f, sum2 = 0.0f, sum3 = 0.0f;
    for (; length >= 4; length -= 4, left += 4, right += 4) {
        sum0 += left[0] * right[0];
        sum1 += left[1] * right[1];
        sum2 += left[2] * right[2];
        sum3 += left[3] * right[3];
    }
    for (; length > 0; length--) sum0 += *left++ * *right++;
    return (sum0 + sum1) + (sum2 + sum3);
}

/* Unlike fmaxf, this propagates NaN. */
static float select_max(float a, float b) { return a > b || a != a ? a : b; }

/* Unlike fminf, this propagates NaN. */
static float select_min(float a, float b) { return a < b || a != a ? a : b; }

/* Indices outside the target are ignored. The result is the target's first element. */
static float scatter_minima(float *target, int32_t size, const int32_t *indices, const float *values, int32_t count)
{
    for (; count > 0; count--, indices++, values++) {
        if (*indices < 0 || *indices >= size) continue;
        if (*values < target[*indices] || *values != *values) target[*indices] = *values;
    }
    return target[0];
}

static float compute_sign(float x) { return x > 0.0f ? 1.0f : x < 0.0f ? -1.0f : x; }

static float saturate_float(float x, float low, float high)
{
    return x != x ? 0.0f : x < low ? low : x > high ? high : x;
}

static int32_t select_int_max(int32_t a, int32_t b) { return a > b ? a : b; }

static int32_t select_int_min(int32_t a, int32_t b) { return a < b ? a : b; }

static int32_t compute_int_abs(int32_t x) { return x < 0 ? -x : x; }

static int32_t divide_ints(int32_t a, int32_t b) { return b == 0 ? -1 : a / b; }

static int32_t compute_int_remainder(int32_t a, int32_t b) { return b == 0 ? a : a % b; }

static uint32_t shift_right(uint32_t x, uint32_t bit_count) { return bit_count < 32 ? x >> bit_count : 0; }

static uint32_t compute_unsigned_remainder(uint32_t a, uint32_t b) { return b == 0 ? a : a % b; }

static bool is_unsigned_less(uint32_t a, uint32_t b) { return a < b; }

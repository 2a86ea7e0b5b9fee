#include "distance.h"

#include <string.h>

__extension__ typedef unsigned __int128 two_digits;

/* A square takes two digits, and a third takes the carries of any sum of them. */
enum { SUM_DIGITS = 3 };

/* Each factor of a product adds one digit at most. */
static size_t product_digits(size_t axes) { return axes ? axes : 1; }

size_t distance_digits(enum metric metric, size_t axes) {
    return metric == RATIO ? 2 * product_digits(axes) : SUM_DIGITS;
}

static void add(uint64_t sum[SUM_DIGITS], two_digits term) {
    const two_digits low = ((two_digits)sum[1] << 64 | sum[0]) + term;
    sum[2] += low < term;
    sum[1] = (uint64_t)(low >> 64);
    sum[0] = (uint64_t)low;
}

static void scale(uint64_t *number, size_t digits, int64_t factor) {
    two_digits carry = 0;
    for (size_t n = 0; n < digits && factor > 1; n++, carry >>= 64) {
        carry += (two_digits)number[n] * (uint64_t)factor;
        number[n] = (uint64_t)carry;
    }
}

void distance_measure(enum metric metric, size_t axes, const int64_t *a, const int64_t *b, uint64_t *distance) {
    const size_t digits = product_digits(axes);
    if (metric == RATIO)
        distance[0] = distance[digits] = 1;
    for (size_t n = 0; n < axes; n++) {
        const int64_t larger = a[n] > b[n] ? a[n] : b[n];
        const int64_t smaller = a[n] > b[n] ? b[n] : a[n];
        const uint64_t difference = (uint64_t)larger - (uint64_t)smaller;
        if (metric == RATIO) {
            scale(distance, digits, larger);
            scale(distance + digits, digits, smaller);
        } else {
            add(distance, (two_digits)difference * (metric == EUCLIDEAN ? difference : 1));
        }
    }
}

/* `product` has twice the digits. */
static void multiply(const uint64_t *a, const uint64_t *b, size_t digits, uint64_t *product) {
    memset(product, 0, 2 * digits * sizeof *product);
    for (size_t i = 0; i < digits; i++) {
        two_digits carry = 0;
        for (size_t j = 0; j < digits && a[i]; j++, carry >>= 64) {
            carry += (two_digits)a[i] * b[j] + product[i + j];
            product[i + j] = (uint64_t)carry;
        }
        product[i + digits] = (uint64_t)carry;
    }
}

static int compare(const uint64_t *a, const uint64_t *b, size_t digits) {
    while (digits-- > 0) {
        if (a[digits] != b[digits])
            return a[digits] < b[digits] ? -1 : 1;
    }
    return 0;
}

int distance_compare(enum metric metric, size_t axes, const uint64_t *a, const uint64_t *b, uint64_t *scratch) {
    if (metric != RATIO)
        return compare(a, b, SUM_DIGITS);
    const size_t digits = product_digits(axes);
    multiply(a, b + digits, digits, scratch);
    multiply(b, a + digits, digits, scratch + 2 * digits);
    return compare(scratch, scratch + 2 * digits, 2 * digits);
}

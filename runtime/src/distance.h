/* How far a tuned problem is from the one at hand. It is exact, so that every machine and every reader agrees on ties.
 *
 * A distance is an array of 64-bit digits, the lowest first: a sum of differences or of their squares, or for RATIO
 * the numerator and then the denominator of a product of fractions. Each orders as the true distance does.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum metric { EUCLIDEAN, MANHATTAN, RATIO };

/* The digits of a distance between points with that many axes. */
size_t distance_digits(enum metric metric, size_t axes);

/* `distance` must be all zero. */
void distance_measure(enum metric metric, size_t axes, const int64_t *a, const int64_t *b, uint64_t *distance);

/* Negative, zero or positive. `scratch` has room for two distances. */
int distance_compare(enum metric metric, size_t axes, const uint64_t *a, const uint64_t *b, uint64_t *scratch);

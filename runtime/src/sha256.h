/* SHA-256, in the hexadecimal form that manifests and solutions have. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { SHA256_BYTES = 32, SHA256_TEXT_SIZE = 2 * SHA256_BYTES + 1 };

void sha256_spell(const void *digest, char text[SHA256_TEXT_SIZE]);

void sha256_of(const void *bytes, size_t size, char text[SHA256_TEXT_SIZE]);

bool sha256_matches(const void *bytes, size_t size, const char *expected);

#include "sha256.h"

#include <nettle/sha2.h>
#include <nettle/version.h>
#include <string.h>

void sha256_spell(const void *digest, char text[SHA256_TEXT_SIZE]) {
    static const char digits[] = "0123456789abcdef";
    const unsigned char *bytes = digest;
    for (size_t n = 0; n < SHA256_BYTES; n++) {
        *text++ = digits[bytes[n] >> 4];
        *text++ = digits[bytes[n] & 15];
    }
    *text = '\0';
}

void sha256_of(const void *bytes, size_t size, char text[SHA256_TEXT_SIZE]) {
    struct sha256_ctx context;
    uint8_t digest[SHA256_BYTES];
    sha256_init(&context);
    sha256_update(&context, size, bytes);
#if NETTLE_VERSION_MAJOR < 4
    sha256_digest(&context, sizeof digest, digest);
#else
    sha256_digest(&context, digest);
#endif
    sha256_spell(digest, text);
}

bool sha256_matches(const void *bytes, size_t size, const char *expected) {
    char text[SHA256_TEXT_SIZE];
    sha256_of(bytes, size, text);
    return strcmp(text, expected) == 0;
}

/* The ZIP file of an archive. One thread at a time may read it. */
#pragma once

#include "error.h"

struct zip_reader;

/* The message of a failure is whole, and names the file. */
struct zip_reader *zip_reader_open(const char *path, kbake_error *error);

void zip_reader_close(struct zip_reader *reader);

bool zip_reader_has(struct zip_reader *reader, const char *name);

/* A member's bytes, checked against its CRC, and a zero byte after them. The caller frees them. */
char *zip_reader_read(struct zip_reader *reader, const char *name, size_t limit, size_t *size, kbake_error *error);

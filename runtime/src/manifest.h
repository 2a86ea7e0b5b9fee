/* What selection needs of an archive's manifest.json. docs/archive-format.md describes each key. */
#pragma once

#include "solver.h"
#include "target.h"

#define MANIFEST_NAME "manifest.json"
#define MAX_MANIFEST_BYTES ((size_t)64 << 20)
#define MAX_MEMBER_BYTES ((size_t)512 << 20)
#define MAX_UNPACKED_BYTES ((size_t)256 << 30)

struct solver_summary {
    struct text index;  /* Its member's name. */
    const char *reason; /* Why its coverage is not complete; else empty. */
    bool is_not_applicable;
};

struct member {
    const char *sha256;
    size_t unpacked_size;
};

struct place {
    struct text block;
    size_t offset;
};

struct manifest {
    const char *name;
    const char *version;
    struct target target;
    char arch[TARGET_TEXT_SIZE];
    int64_t smallest_num_cu;
    int64_t lds_bytes;
    struct value arch_values[SLOT_NUM_CU]; /* What `arch.*` means in an expression. */
    struct value processors;               /* A list of those that a generic target serves. */
    struct value excluded;                 /* A list of the solvers that the build was told to leave out. */
    struct names solver_names;
    const struct solver_summary *solvers;
    struct names member_names;
    const struct member *members;
    struct names shared_hashes; /* Of the objects that a second solver uses. */
    const struct place *shared_places;
};

/* A zero byte must follow the bytes. The message of a failure is whole, and names the file. */
bool manifest_read(const char *path, const char *bytes, size_t size, struct manifest *manifest, struct arena *arena,
                   kbake_error *error);

/* Sets the error for a ZIP file that is something else. */
void manifest_refuse_foreign(const char *path, kbake_error *error);

/* One kernel of a solution: its variant, its sizes and its arguments. */
#pragma once

#include "index.h"

/* The variant of that kernel for the config that the scope holds; NULL if it was not built. */
bool kernel_find_variant(const struct index *index, size_t kernel, bool has_config, struct scope *scope,
                         const struct variant **variant);

/* Fills in all but the code. The arguments go into `output`.
 *
 * A failure with KBAKE_BAD_ARCHIVE has only the reason as its message. */
bool kernel_describe(const struct launch *launch, const struct variant *variant, struct scope *scope,
                     struct arena *output, kbake_kernel *kernel);

/* Once the kernel is known to launch, gives it the object's own cluster, if that has one. */
void kernel_settle_cluster(kbake_kernel *kernel, const struct entry_point *entry);

/* Adds to the workspace the scratch memory that a compiler asked for. The kernels run in turn, so they share it. */
bool kernels_add_scratch(kbake_kernel *kernels, const struct variant *const *variants, size_t count,
                         int64_t *workspace_bytes, kbake_error *error);

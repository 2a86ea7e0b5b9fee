/* What one launch may ask of a GPU and of the object that it runs. docs/launch-limits.md gives the figures. */
#pragma once

#include "manifest.h"
#include "objects.h"

struct launch_limits {
    const char *processor;
    int64_t lds_bytes;
    bool is_nvidia;
    bool takes_cluster; /* Whether a launch can state one. */
};

/* The limits of a device that runs an archive's code. */
struct launch_limits launch_limits_of(const struct manifest *manifest, const struct target *device);

/* If the kernel cannot launch, `fault` gets the end of a sentence about it. Its status is KBAKE_NOT_APPLICABLE for
 * a fault of the grid or of an argument, which is a limit of the solver and no gap in the package, and otherwise
 * KBAKE_NO_KERNEL. */
bool can_launch(const struct launch_limits *limits, const kbake_kernel *kernel, const struct entry_point *entry,
                kbake_error *fault);

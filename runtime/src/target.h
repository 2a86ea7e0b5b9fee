/* Target IDs, and which archive's code runs on which device. */
#pragma once

#include "value.h"

enum { PROCESSOR_SIZE = 42, TARGET_TEXT_SIZE = PROCESSOR_SIZE + sizeof ":sramecc+:xnack+" };

enum feature { SRAMECC, XNACK, FEATURE_COUNT };

struct target {
    char processor[PROCESSOR_SIZE];
    char features[FEATURE_COUNT]; /* '+', '-', or 0 for any. */
    int capability;               /* NVIDIA's compute capability, such as 86; 0 for another vendor. */
    char suffix;                  /* 'a' or 'f' after the capability, or 0. */
    int major, minor;             /* As HIP and CUDA report them; zeros for a name that does not tell them. */
};

bool target_parse(struct text text, struct target *target, kbake_error *error);

void target_spell(const struct target *target, char text[TARGET_TEXT_SIZE]);

/* "on", "off", "any" or "unsupported". */
const char *target_feature(const struct target *target, enum feature feature);

enum { DOES_NOT_RUN = -1 };

/* How well code for a target suits a device, lowest best. `members` lists the processors of a generic target. */
int target_rank(const struct target *target, struct value members, const struct target *device);

/* A solver as its index holds it: all that is needed to choose a config and to launch its kernels. */
#pragma once

#include "distance.h"
#include "domain.h"
#include "expression.h"

/* The numbers of the names that every solver has. Its fields, its parameters and its `let` names follow. */
enum {
    SLOT_ARCH_NAME,
    SLOT_WAVE_SIZE,
    SLOT_LDS_BYTES,
    SLOT_FEATURES,
    SLOT_XNACK,
    SLOT_SRAMECC,
    SLOT_VENDOR,
    SLOT_MAJOR,
    SLOT_MINOR,
    SLOT_CAPABILITY,
    SLOT_NUM_CU,
    SLOT_FIRST_FIELD,
};

struct expressions {
    const struct expression *items;
    size_t count;
};

struct config {
    struct value values; /* A list, which is empty where the compiler chooses. */
    size_t id;           /* Equal configs of an index have the same. */
};

struct default_rule {
    struct expression when;
    struct config config;
};

/* One item of a kernel's `args`, or one member of an item that is a structure. */
struct declared_arg {
    const char *text;
    kbake_source source;
    const char *type;             /* The one to use where the object does not tell. */
    struct expression expression; /* If that is its source. */
    struct expression element;    /* It has no tree unless the declaration states the type of the elements. */
    bool is_strided;
    bool is_member; /* If so, it has a place in a structure, and `type` is its own. */
    int64_t offset;
    int64_t size;
    int64_t struct_size;
};

/* One of a solver's kernels. */
struct launch {
    struct expression when;
    struct expressions variant;       /* The values of these tell its compiled variants apart. */
    struct expressions tuned_variant; /* So do these, unless the compiler chooses. */
    struct expressions grid;
    struct expressions block;
    struct expression shared_bytes;
    struct expressions cluster;
    struct expression cooperative;   /* It has no tree where the index does not say. */
    const struct declared_arg *args; /* NULL if the declaration does not say what the kernel takes. */
    size_t arg_count;
    struct names parameters; /* For each parameter that `args` fills, its name or "". */
    const size_t *starts;    /* For each of those, the number of its first item; and at the end `arg_count`. */
    bool has_named_args;
};

struct nearest {
    enum metric metric;
    const bool *is_measured; /* For each field; NULL if the solver does not ask for the nearest row. */
    const size_t *axes;      /* The numbers of the measured fields. */
    size_t axis_count;
};

struct solver {
    const char *name;
    struct domains fields;
    struct domains params;
    struct names names; /* All that expressions can read. */
    size_t first_param;
    size_t first_let;
    const struct expression *lets;
    struct expression applies;
    struct expressions valid;
    struct default_rule *defaults; /* At least one. */
    size_t default_count;
    struct expression workspace;
    struct nearest nearest;
    const struct launch *kernels;
    size_t kernel_count;
    bool compiles_num_cu;
    const char **arguments;
    size_t argument_count;
};

void solver_read(struct reader *reader, data stored, struct solver *solver);

/* A config, checked against the solver's parameters. */
struct value solver_read_config(struct reader *reader, const struct solver *solver, data stored);

/* Gives the parameters in a scope the values of a config, and forgets what was computed for the last one. */
void solver_bind(const struct solver *solver, struct value config, struct scope *scope);

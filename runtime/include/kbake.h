/* libkbake: selects GPU kernels from kbake's archives. It needs neither Python nor a GPU runtime.
 *
 * Threads. Any number of threads may use one library at once. Only kbake_close must not overlap another call that
 * takes that library.
 *
 * Ownership. What the caller passes in is read during the call and not kept. A library is the caller's until
 * kbake_close, a solution until kbake_solution_free, and a list until kbake_solution_list_free. Each owns all that it
 * points to, none of which may be changed. Solutions and lists stay valid after kbake_close.
 *
 * Errors. No function prints, aborts or raises a signal. One that can fail returns a status and, if `error` is not
 * NULL, writes a message there. After a failure its result is NULL.
 *
 * All text is UTF-8 and ends with a zero byte.
 */
#ifndef KBAKE_H
#define KBAKE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KBAKE_API __attribute__((visibility("default")))

/* Errors */

typedef enum kbake_status {
    KBAKE_OK = 0,
    KBAKE_NOT_APPLICABLE = 1,    /* The solver does not serve this arch or problem. */
    KBAKE_NO_KERNEL = 2,         /* The solver may apply, but the package holds no kernel for the query. */
    KBAKE_BAD_ARCHIVE = 3,       /* A file is missing, damaged or not an archive. */
    KBAKE_BAD_ARGUMENT = 4,      /* The call is wrong, as with a missing field or a malformed target ID. */
    KBAKE_EXPRESSION_FAILED = 5, /* An expression of the solver has no value here, as after an overflow. */
    KBAKE_OUT_OF_MEMORY = 6
} kbake_status;

typedef struct kbake_error {
    kbake_status status;
    char message[1024]; /* What went wrong, and the remedy. It is empty after a success. */
} kbake_error;

/* The status in words, such as "no kernel". The text is static. */
KBAKE_API const char *kbake_status_name(kbake_status status);

/* The version of libkbake. The text is static. */
KBAKE_API const char *kbake_version(void);

/* Libraries */

/* The archives of one package and version. */
typedef struct kbake_library kbake_library;

typedef struct kbake_package {
    const char *name;
    const char *version;
    const char *const *archs; /* The target ID of each archive. */
    size_t arch_count;
    const char *const *solvers; /* Sorted by name. */
    size_t solver_count;
} kbake_package;

/* Opens an archive, a folder of them, or the installed package that `path` names.
 *
 * `name` and `version` choose among several packages, and may be NULL. If `path` is NULL, only installed packages are
 * searched for `name`. Only the manifests are read here. */
KBAKE_API kbake_status kbake_open(const char *path, const char *name, const char *version, kbake_library **library,
                                  kbake_error *error);

/* Closes the files and frees what the library keeps. NULL is allowed. */
KBAKE_API void kbake_close(kbake_library *library);

/* What was opened. The result is valid until kbake_close. */
KBAKE_API const kbake_package *kbake_get_package(const kbake_library *library);

/* A library keeps the indexes, blocks and code that it used last, up to this many bytes. */
#define KBAKE_DEFAULT_CACHE_LIMIT ((size_t)256 << 20)

/* Changes that limit, and drops at once what is over it. Solutions that are in use keep their own code and index. */
KBAKE_API void kbake_set_cache_limit(kbake_library *library, size_t bytes);

/* The bytes that count towards that limit now. */
KBAKE_API size_t kbake_get_cache_size(kbake_library *library);

/* Queries */

typedef enum kbake_type {
    KBAKE_INTEGER = 0,
    KBAKE_TEXT = 1,
    KBAKE_BOOLEAN = 2,
    KBAKE_WORD = 3 /* Text as it was typed on a command line. The field that it is given for decides its type. */
} kbake_type;

/* A problem field or a parameter, with its value. */
typedef struct kbake_value {
    const char *name;
    kbake_type type;
    int64_t integer;  /* Of an integer; 1 or 0 for a boolean. */
    const char *text; /* Of text and of a word. */
} kbake_value;

static inline kbake_value kbake_integer(const char *name, int64_t integer) {
    const kbake_value value = {name, KBAKE_INTEGER, integer, NULL};
    return value;
}

static inline kbake_value kbake_text(const char *name, const char *text) {
    const kbake_value value = {name, KBAKE_TEXT, 0, text};
    return value;
}

static inline kbake_value kbake_boolean(const char *name, int truth) {
    const kbake_value value = {name, KBAKE_BOOLEAN, truth != 0, NULL};
    return value;
}

/* One problem on one device. Start from a query that is all zero. */
typedef struct kbake_query {
    const char *solver;
    const char *arch;           /* The device's whole target ID. It may be NULL where there is one archive. */
    int64_t num_cu;             /* The device's multiprocessor count, or 0 for the smallest of the arch's profile. */
    const kbake_value *problem; /* Each of the solver's fields once, in any order. */
    size_t problem_count;
    const char *gpu; /* The device's name, such as "NVIDIA H200", or NULL. */
} kbake_query;

/* Solutions */

/* Who gives an argument's value. */
typedef enum kbake_source {
    KBAKE_FROM_CALLER = 0,
    KBAKE_FROM_WORKSPACE = 1, /* The address of the solution's workspace. */
    KBAKE_FROM_EXPRESSION = 2,
    KBAKE_FROM_SCRATCH = 3 /* The address of the solution's workspace, plus `value`. */
} kbake_source;

/* One argument of a kernel, or one member of an argument that is a structure. */
typedef struct kbake_argument {
    const char *name; /* The caller's name for it, "workspace", or the text of its expression. */
    kbake_source source;
    const char *type; /* "pointer", "int", "signed", "unsigned", "float", "bfloat" or "bytes". */
    int64_t offset;   /* Its place in the argument buffer, in bytes. */
    int64_t size;
    int64_t divisor;     /* What the value must divide by; 1 if any will do. */
    int64_t value;       /* Of an expression. It is known to fit the type and size, and to divide. */
    const char *element; /* The type of a pointer's elements, such as "f16"; empty if it is not known. */
    size_t parameter;    /* The number of the kernel's parameter, from 0. The members of a structure share one. */
    int strided;         /* Whether its array need not be contiguous. */
    int64_t max_bytes;   /* The largest array that the kernel can address; 0 for any. */
} kbake_argument;

/* A code object and how to launch it. */
typedef struct kbake_kernel {
    const void *code; /* Checked against its hash, and aligned to 16 bytes. */
    size_t code_size;
    const char *sha256;         /* 64 hexadecimal digits. It suits as the key of a cache of loaded modules. */
    const char *entry;          /* The declared entry point, else the object's only one, else NULL. */
    const char *const *entries; /* Every entry point of the object. */
    size_t entry_count;
    int64_t grid[3];        /* Workgroups. A dimension that was not declared holds 1. */
    size_t grid_dimensions; /* 0 if no grid was declared. */
    int64_t block[3];       /* Work-items of one workgroup, as declared or else as the object requires. */
    size_t block_dimensions;
    int64_t shared_bytes;       /* Dynamic LDS. */
    const kbake_argument *args; /* In the kernel's order; NULL if the declaration does not say what it takes. */
    size_t arg_count;
    int64_t cluster[3]; /* The workgroups of one cluster, if `cluster_dimensions` is not 0. */
    size_t cluster_dimensions;
    int sets_cluster; /* Whether the launch must state the cluster, because the object does not. */
    int cooperative;  /* Whether it needs a cooperative launch. */
} kbake_kernel;

/* A config and its kernels. */
typedef struct kbake_solution {
    const char *solver;
    const char *origin;        /* "tuned", "borrowed", "nearest", "default" or "packaged". More may come. */
    const kbake_value *config; /* In declared order. It is empty where the compiler chooses. */
    size_t config_count;
    int64_t workspace_bytes;
    const char *arch;            /* The target ID of the archive that served the query. */
    int64_t num_cu;              /* The CU count that the expressions saw. */
    const kbake_kernel *kernels; /* In launch order. */
    size_t kernel_count;
    const char *const *arguments; /* The names of what the caller supplies. */
    size_t argument_count;
} kbake_solution;

typedef struct kbake_solution_list {
    const kbake_solution *solutions;
    size_t count;
} kbake_solution_list;

/* The best solution for a query. Once its code is loaded and an earlier solution freed, this allocates nothing. */
KBAKE_API kbake_status kbake_select(kbake_library *library, const kbake_query *query, const kbake_solution **solution,
                                    kbake_error *error);

/* The solution with that config, if the config is valid for the query and its objects are there. */
KBAKE_API kbake_status kbake_select_config(kbake_library *library, const kbake_query *query, const kbake_value *config,
                                           size_t config_count, const kbake_solution **solution, kbake_error *error);

/* Every packaged solution that is valid for the query, kbake_select's first. The list may be empty. */
KBAKE_API kbake_status kbake_candidates(kbake_library *library, const kbake_query *query,
                                        const kbake_solution_list **list, kbake_error *error);

/* Frees a result of kbake_select or kbake_select_config, from any thread. NULL is allowed. */
KBAKE_API void kbake_solution_free(const kbake_solution *solution);

/* Frees a result of kbake_candidates with all its solutions, from any thread. NULL is allowed. */
KBAKE_API void kbake_solution_list_free(const kbake_solution_list *list);

#ifdef __cplusplus
}
#endif

#endif

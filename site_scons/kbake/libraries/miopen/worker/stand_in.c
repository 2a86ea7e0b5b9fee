/* Stands in for the HIP runtime, so that MIOpen runs with no GPU. No kernel is run, and no memory is touched.
 *
 * These are the functions whose results MIOpen reads. miopen/stand_in.py adds one that only reports success for each
 * other function of HIP and the BLAS libraries. No header is included, so that any C compiler can build this. */

typedef __SIZE_TYPE__ size_t;

void *mmap(void *address, size_t size, int protection, int flags, int descriptor, long offset);
int mallopt(int parameter, int value);

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NAME_BYTES = 256, STACK_BYTES = 1 << 18 };
enum { READ_AND_WRITE = 3, PRIVATE_ANONYMOUS_UNRESERVED = 0x4022, M_PERTURB = -6 };

/* Values of hipDeviceAttribute_t. */
enum {
    COOPERATIVE_LAUNCH = 10,
    MAX_GRID_DIM_X = 29,
    MAX_THREADS_PER_BLOCK = 56,
    MULTIPROCESSOR_COUNT = 63,
    MAX_SHARED_MEMORY_PER_BLOCK = 74,
    WARP_SIZE = 87,
};

/* The hipDeviceProp_t of HIP 6 and 7. The names of the gaps are their offsets. */
struct properties {
    char name[NAME_BYTES];
    char gap_256[32];
    size_t memory;
    size_t lds;
    char gap_304[4];
    int wave_size;
    char gap_312[76];
    int num_cu;
    char gap_392[768];
    char target_id[NAME_BYTES];
    char gap_1416[56];
};
_Static_assert(sizeof(struct properties) == 1472, "the size of hipDeviceProp_t");

/* More than any GPU has, so that no solver is left out for the size of its workspace. */
static const size_t MEMORY = (size_t)1 << 40;

static struct properties device;
static long blas_calls;

void kbake_set_device(const char *target_id, int num_cu, int wave_size, size_t lds) {
    device = (struct properties){.memory = MEMORY, .lds = lds, .wave_size = wave_size, .num_cu = num_cu};
    for (int i = 0; i < NAME_BYTES - 1 && target_id[i]; i++)
        device.target_id[i] = target_id[i];
}

/* A number that MIOpen forgets to set then differs between two processes, even if their addresses are the same. */
void kbake_fill_unused_memory(int byte) {
    volatile char stack[STACK_BYTES];
    for (size_t i = 0; i < sizeof stack; i++)
        stack[i] = (char)byte;
    mallopt(M_PERTURB, byte);
}

void kbake_note_blas_call(void) { blas_calls++; }

long kbake_blas_calls(void) { return blas_calls; }

int hipGetDevicePropertiesR0600(struct properties *properties) {
    *properties = device;
    return SUCCESS;
}

static int attribute(int kind) {
    switch (kind) {
    case COOPERATIVE_LAUNCH:
        return 1;
    case MAX_GRID_DIM_X:
        return __INT_MAX__;
    case MAX_THREADS_PER_BLOCK:
        return 1024;
    case MULTIPROCESSOR_COUNT:
        return device.num_cu;
    case MAX_SHARED_MEMORY_PER_BLOCK:
        return (int)device.lds;
    case WARP_SIZE:
        return device.wave_size;
    default:
        return 0;
    }
}

int hipDeviceGetAttribute(int *value, int kind) {
    *value = attribute(kind);
    return SUCCESS;
}

int hipMemGetInfo(size_t *unused, size_t *total) {
    *unused = *total = MEMORY;
    return SUCCESS;
}

int hipMemPtrGetInfo(const void *address, size_t *size) {
    (void)address;
    *size = MEMORY;
    return SUCCESS;
}

/* A program may use this memory itself. It takes up no room until then. */
int hipMalloc(void **address, size_t size) {
    *address = mmap(0, size + 1, READ_AND_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, -1, 0);
    return (long)*address == -1 ? OUT_OF_MEMORY : SUCCESS;
}
int hipMallocAsync(void **address, size_t size) __attribute__((alias("hipMalloc")));
int hipMallocManaged(void **address, size_t size) __attribute__((alias("hipMalloc")));
int hipHostMalloc(void **address, size_t size) __attribute__((alias("hipMalloc")));

/* Defines a function that gives a fixed value through its first argument. */
#define GIVES(function, type, value)                                                                                   \
    int function(type result[1]) {                                                                                     \
        result[0] = (value);                                                                                           \
        return SUCCESS;                                                                                                \
    }

GIVES(hipGetDevice, int, 0)
GIVES(hipGetDeviceCount, int, 1)
GIVES(hipDeviceTotalMem, size_t, MEMORY)
/* Find runs each solver up to eight times, but only once if that has taken five seconds. */
GIVES(hipEventElapsedTime, float, 6000)

int hipStreamIsCapturing(const void *stream, int *status) {
    (void)stream;
    *status = 0;
    return SUCCESS;
}

/* MIOpen only passes these handles on, so any address will do. */
GIVES(hipStreamCreate, void *, &device)
GIVES(hipStreamCreateWithFlags, void *, &device)
GIVES(hipEventCreate, void *, &device)
GIVES(hipEventCreateWithFlags, void *, &device)
GIVES(hipModuleLoadData, void *, &device)
GIVES(hipModuleGetFunction, void *, &device)
GIVES(rocblas_create_handle, void *, &device)
GIVES(hipblasLtCreate, void *, &device)

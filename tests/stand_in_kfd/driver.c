// Stands in for AMD's kernel driver, so that ROCm's own libraries find one GPU on a machine that has none.
//
// It is loaded with LD_PRELOAD, and takes the place of /dev/kfd, of one render node and of the driver's topology in
// sysfs. The GPU's memory is ordinary memory. No packet is processed here: gpu.py reads the queues.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kfd_ioctl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { GPU_ID = 4242, MOST_DESCRIPTORS = 1024, MOST_QUEUES = 64, DOORBELL_BYTES = 8 };

static const char TOPOLOGY[] = "/sys/devices/virtual/kfd/kfd/topology";
static const char *const DEVICES[] = {"/dev/kfd", "/dev/dri/renderD128"};
static const uint64_t NANOSECONDS = 1000000000;

// The addresses of an AQL queue, and the size of its ring.
struct queue {
    uint64_t ring, ring_bytes, read_index, write_index;
};

static struct queue queues[MOST_QUEUES];
static atomic_uint queues_reserved;
static atomic_bool queue_is_live[MOST_QUEUES];
static atomic_bool is_ours[MOST_DESCRIPTORS];

// For gpu.py: the queue of that number, or NULL if there is none.
const struct queue *stand_in_queue(unsigned number) {
    return number < MOST_QUEUES && queue_is_live[number] ? &queues[number] : NULL;
}

// Files

static bool is_device(int descriptor) {
    return descriptor >= 0 && descriptor < MOST_DESCRIPTORS && is_ours[descriptor];
}

static int open_device(void) {
    int descriptor = memfd_create("stand-in-kfd", MFD_CLOEXEC);
    if (descriptor >= MOST_DESCRIPTORS) {
        abort();
    }
    if (descriptor >= 0) {
        is_ours[descriptor] = true;
    }
    return descriptor;
}

// A path below the driver's topology becomes one below the folder that STAND_IN_TOPOLOGY names.
static const char *redirected(const char *path, char buffer[static PATH_MAX]) {
    const char *folder = getenv("STAND_IN_TOPOLOGY");
    if (!folder || strncmp(path, TOPOLOGY, strlen(TOPOLOGY)) != 0) {
        return path;
    }
    return snprintf(buffer, PATH_MAX, "%s%s", folder, path + strlen(TOPOLOGY)) < PATH_MAX ? buffer : "";
}

FILE *fopen(const char *path, const char *mode) {
    char buffer[PATH_MAX];
    FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    return next(redirected(path, buffer), mode);
}

DIR *opendir(const char *path) {
    char buffer[PATH_MAX];
    DIR *(*next)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return next(redirected(path, buffer));
}

int open(const char *path, int flags, ...) {
    for (size_t n = 0; n < sizeof DEVICES / sizeof *DEVICES; n++) {
        if (strcmp(path, DEVICES[n]) == 0) {
            return open_device();
        }
    }
    va_list rest;
    va_start(rest, flags);
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return openat(AT_FDCWD, path, flags, mode);
}

int close(int descriptor) {
    if (is_device(descriptor)) {
        is_ours[descriptor] = false;
    }
    return (int)syscall(SYS_close, descriptor);
}

// Video memory, doorbells and event pages all become fresh pages of this process.
void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    if (is_device(descriptor)) {
        int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (flags & MAP_FIXED);
        return mmap64(address, size, PROT_READ | PROT_WRITE, anonymous, -1, 0);
    }
    return mmap64(address, size, protection, flags, descriptor, offset);
}

// The driver's requests

static void describe_apertures(struct kfd_ioctl_get_process_apertures_new_args *request) {
    const uint64_t lds = 1ULL << 48, scratch = 2ULL << 48;
    if (request->num_of_nodes > 0) {
        struct kfd_process_device_apertures *gpu = (void *)(uintptr_t)request->kfd_process_device_apertures_ptr;
        *gpu = (struct kfd_process_device_apertures){
            .gpu_id = GPU_ID,
            .lds_base = lds,
            .lds_limit = lds + UINT32_MAX,
            .scratch_base = scratch,
            .scratch_limit = scratch + UINT32_MAX,
            .gpuvm_base = 1 << 16,
            .gpuvm_limit = (1ULL << 47) - 1,
        };
    }
    request->num_of_nodes = 1;
}

static void allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *request) {
    static atomic_uint count;
    request->handle = (uint64_t)GPU_ID << 32 | ++count;
}

static void create_event(struct kfd_ioctl_create_event_args *request) {
    static atomic_uint count;
    request->event_id = ++count;
    request->event_slot_index = request->event_id;
    request->event_trigger_data = request->event_id;
}

// No interrupt ever comes. After each timeout the runtime looks at its signals again.
static void wait_for_events(struct kfd_ioctl_wait_events_args *request) {
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    request->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
}

static void read_clocks(struct kfd_ioctl_get_clock_counters_args *request) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    request->system_clock_freq = NANOSECONDS;
    request->system_clock_counter = (uint64_t)now.tv_sec * NANOSECONDS + (uint64_t)now.tv_nsec;
    request->cpu_clock_counter = request->system_clock_counter;
    request->gpu_clock_counter = request->system_clock_counter;
}

static int create_queue(struct kfd_ioctl_create_queue_args *request) {
    unsigned number = queues_reserved++;
    if (number >= MOST_QUEUES) {
        errno = ENOMEM;
        return -1;
    }
    queues[number] = (struct queue){
        .ring = request->ring_base_address,
        .ring_bytes = request->ring_size,
        .read_index = request->read_pointer_address,
        .write_index = request->write_pointer_address,
    };
    queue_is_live[number] = true;
    request->queue_id = number;
    request->doorbell_offset = (uint64_t)number * DOORBELL_BYTES;
    return 0;
}

// A request that is not listed succeeds and does nothing. Numbers are compared, because sizes differ between versions.
static int answer(unsigned number, void *request) {
    switch (number) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION):
        *(struct kfd_ioctl_get_version_args *)request = (struct kfd_ioctl_get_version_args){1, 11};
        return 0;
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW):
        describe_apertures(request);
        return 0;
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU):
        allocate(request);
        return 0;
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
    case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU): {
        struct kfd_ioctl_map_memory_to_gpu_args *mapping = request; // both have this layout
        mapping->n_success = mapping->n_devices;
        return 0;
    }
    case _IOC_NR(AMDKFD_IOC_AVAILABLE_MEMORY):
        ((struct kfd_ioctl_get_available_memory_args *)request)->available = 4ULL << 30;
        return 0;
    case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE): {
        struct kfd_ioctl_set_xnack_mode_args *mode = request;
        mode->xnack_enabled = mode->xnack_enabled > 0; // a negative value asks for the default
        return 0;
    }
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT):
        create_event(request);
        return 0;
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS):
        wait_for_events(request);
        return 0;
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS):
        read_clocks(request);
        return 0;
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE):
        return create_queue(request);
    case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE):
        queue_is_live[((struct kfd_ioctl_destroy_queue_args *)request)->queue_id % MOST_QUEUES] = false;
        return 0;
    default:
        return 0;
    }
}

int ioctl(int descriptor, unsigned long command, ...) {
    va_list rest;
    va_start(rest, command);
    void *request = va_arg(rest, void *);
    va_end(rest);
    if (is_device(descriptor)) {
        return answer(_IOC_NR(command), request);
    }
    return (int)syscall(SYS_ioctl, descriptor, command, request);
}

// libdrm, which the runtime asks about the render node

int amdgpu_device_initialize(int descriptor, uint32_t *major, uint32_t *minor, void **device) {
    static char handle;
    *major = 3;
    *minor = 0;
    *device = &handle;
    return 0;
}

int amdgpu_device_deinitialize(void *device) { return 0; }

int amdgpu_device_get_fd(void *device) { return open_device(); }

int amdgpu_query_gpu_info(void *device, void *info) { return 0; }

int drmOpenRender(int minor) { return -ENODEV; }

int drmCommandWriteRead(int descriptor, unsigned long command, void *data, unsigned long size) { return -EINVAL; }

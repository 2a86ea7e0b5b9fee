/* The rest of the stand-in for a user's program, which gets it through LD_PRELOAD. listener.py starts that program. */

typedef __SIZE_TYPE__ size_t;

struct address {
    unsigned short family;
    char path[108];
};

extern void *stderr;
char *getenv(const char *name);
long strtol(const char *text, char **end, int base);
void *memmem(const void *text, size_t size, const void *part, size_t part_size);
char *strncpy(char *target, const char *text, size_t most);
int socket(int family, int kind, int protocol);
int connect(int descriptor, const struct address *address, unsigned size);
long write(int descriptor, const void *data, size_t size);
long read(int descriptor, void *data, size_t size);
int close(int descriptor);
void abort(void);
void flockfile(void *stream);
void funlockfile(void *stream);
size_t fwrite_unlocked(const void *data, size_t size, size_t count, void *stream);
void kbake_set_device(const char *target_id, int num_cu, int wave_size, size_t lds);

enum { AF_UNIX = 1, SEQPACKET_CLOSED_ON_EXEC = 0x80005, DECIMAL = 10 };

#define HOLDS(data, size, part) (memmem(data, size, part, sizeof(part) - 1) != 0)

/* The variable has the CU count, the wave size, the bytes of LDS and the target ID, with a space between each two. */
__attribute__((constructor)) static void take_device(void) {
    char *rest = getenv("KBAKE_DEVICE");
    if (rest) {
        long num_cu = strtol(rest, &rest, DECIMAL);
        long wave_size = strtol(rest, &rest, DECIMAL);
        long lds = strtol(rest, &rest, DECIMAL);
        kbake_set_device(rest + 1, (int)num_cu, (int)wave_size, (size_t)lds);
    }
}

/* Waits until the listener has put a placeholder under the key. */
static void tell_listener(const void *line, size_t size) {
    struct address address = {.family = AF_UNIX};
    const char *path = getenv("KBAKE_LISTENER");
    char reply = 0;
    int descriptor = socket(AF_UNIX, SEQPACKET_CLOSED_ON_EXEC, 0);
    strncpy(address.path, path ? path : "", sizeof address.path - 1);
    if (connect(descriptor, &address, sizeof address) || write(descriptor, line, size) < 0 ||
        read(descriptor, &reply, 1) != 1)
        abort();
    close(descriptor);
}

/* MIOpen writes each line of its log in one call, and names a key just before it looks it up. */
/* NOLINTNEXTLINE(clang-diagnostic-builtin-requires-header): building this needs no headers of the C library. */
size_t fwrite(const void *data, size_t size, size_t count, void *stream) {
    size_t bytes = size * count;
    if (stream == stderr && HOLDS(data, bytes, "MIOpen(HIP): ") && !HOLDS(data, bytes, "MIOpen(HIP): Error")) {
        if (HOLDS(data, bytes, "] Loading binary for: "))
            tell_listener(data, bytes);
        return count;
    }
    flockfile(stream);
    count = fwrite_unlocked(data, size, count, stream);
    funlockfile(stream);
    return count;
}

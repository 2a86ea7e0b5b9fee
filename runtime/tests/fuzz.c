/* A target for libFuzzer. tests/runtime/test_fuzzing.py writes its first inputs.
 *
 * An input has five parts, with SEPARATOR between them: queries, an expression, a manifest without its `members`, an
 * index and a block. This packs them with right CRCs and hashes, so that changed bytes get past those checks. An input
 * with fewer parts is taken as the archive itself.
 *
 * The expression takes the place of MARK in the index, so that it can change its length. A query is a line of words:
 * the solver, the arch, the CU count, `field=value` and `:parameter=value`.
 */
#define _GNU_SOURCE /* for memmem */
#include <string.h>
#include <unistd.h>
#include <zip.h>
#include <zstd.h>

#include "../src/sha256.h"
#include "../src/text.h"
#include "check.h"
#include "print.h"

#define SEPARATOR "\n-- next part --\n"
#define MARK "\xA5'<E>'"

enum { QUERIES, EXPRESSION, MANIFEST, INDEX, BLOCK, PART_COUNT };
enum { MOST_QUERIES = 8, MOST_VALUES = 8 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Bytes that are written as to a file. After fclose, `bytes` is the caller's to free. */
struct buffer {
    FILE *file;
    char *bytes;
    size_t size;
};

static void open_buffer(struct buffer *buffer) {
    buffer->file = open_memstream(&buffer->bytes, &buffer->size);
    if (!buffer->file)
        abort();
}

static void put(FILE *file, struct text text) { CHECK(fwrite(text.bytes, 1, text.length, file) == text.length); }

/* Takes off the text up to the mark, or all of it. */
static struct text take_until(struct text *rest, const char *mark, bool *is_found) {
    const char *found = memmem(rest->bytes, rest->length, mark, strlen(mark));
    const struct text taken = {rest->bytes, found ? (size_t)(found - rest->bytes) : rest->length};
    const size_t used = taken.length + (found ? strlen(mark) : 0);
    *rest = (struct text){rest->bytes + used, rest->length - used};
    *is_found = found;
    return taken;
}

/* The ZIP file frees the bytes. */
static void add_file(zip_t *zip, const char *name, char *bytes, size_t size) {
    const zip_int64_t number = zip_file_add(zip, name, zip_source_buffer(zip, bytes, size, 1), 0);
    CHECK(number >= 0 && zip_set_file_compression(zip, (zip_uint64_t)number, ZIP_CM_STORE, 0) == 0);
}

static void add_member(zip_t *zip, FILE *manifest, const char *name, struct text content) {
    char *packed = malloc(ZSTD_compressBound(content.length));
    const size_t size = ZSTD_compress(packed, ZSTD_compressBound(content.length), content.bytes, content.length, -5);
    char hash[SHA256_TEXT_SIZE];
    sha256_of(packed, size, hash);
    CHECK(fprintf(manifest, "\"%s\":{\"sha256\":\"%s\",\"size\":%zu,\"unpacked_size\":%zu}", name, hash, size,
                  content.length) > 0);
    add_file(zip, name, packed, size);
}

static void add_index(zip_t *zip, FILE *manifest, struct text stored, struct text expression) {
    const char header[] = {'\xDA', (char)(expression.length >> 8), (char)expression.length};
    struct buffer index;
    bool is_found;
    open_buffer(&index);
    put(index.file, take_until(&stored, MARK, &is_found));
    if (is_found) {
        put(index.file, (struct text){header, sizeof header});
        put(index.file, expression);
        put(index.file, stored);
    }
    CHECK(fclose(index.file) == 0);
    add_member(zip, manifest, "index", (struct text){index.bytes, index.size});
    free(index.bytes);
}

static void write_archive(const char *path, const struct text parts[PART_COUNT]) {
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    struct buffer manifest;
    open_buffer(&manifest);
    put(manifest.file, parts[MANIFEST]);
    put(manifest.file, text_of(",\"members\":{"));
    add_index(zip, manifest.file, parts[INDEX], parts[EXPRESSION]);
    put(manifest.file, text_of(","));
    add_member(zip, manifest.file, "block", parts[BLOCK]);
    put(manifest.file, text_of("}}"));
    CHECK(fclose(manifest.file) == 0);
    add_file(zip, "manifest.json", manifest.bytes, manifest.size);
    CHECK(zip_close(zip) == 0);
}

static void write_file(const char *path, struct text content) {
    FILE *file = fopen(path, "wb");
    if (!file)
        abort();
    put(file, content);
    CHECK(fclose(file) == 0);
}

static void check_error(kbake_status status, const kbake_error *error, const void *result) {
    CHECK(status == error->status && !status == !!result && !status == !error->message[0]);
    CHECK(text_is_utf8(text_of(error->message)));
}

/* Follows every pointer of the solution, and checks what a launcher relies on. */
static void use(const kbake_solution *solution) {
    struct buffer printed;
    open_buffer(&printed);
    print_solution(printed.file, solution);
    CHECK(fclose(printed.file) == 0 && solution->workspace_bytes >= 0);
    free(printed.bytes);
    for (size_t n = 0; n < solution->kernel_count; n++) {
        const kbake_kernel *kernel = &solution->kernels[n];
        CHECK(sha256_matches(kernel->code, kernel->code_size, kernel->sha256));
        CHECK(kernel->grid_dimensions <= 3 && kernel->block_dimensions <= 3 && kernel->shared_bytes >= 0);
    }
}

static void ask(kbake_library *library, const kbake_query *query, const kbake_value *config, size_t config_count) {
    kbake_error error;
    const kbake_solution *best;
    const kbake_solution *chosen;
    const kbake_solution_list *list;
    kbake_status status = kbake_select(library, query, &best, &error);
    check_error(status, &error, best);
    status = kbake_select_config(library, query, config, config_count, &chosen, &error);
    check_error(status, &error, chosen);
    status = kbake_candidates(library, query, &list, &error);
    check_error(status, &error, list);
    if (best)
        use(best);
    if (chosen)
        use(chosen);
    if (list && list->count)
        use(&list->solutions[list->count - 1]);
    if (list && best)
        CHECK(list->count && sum_of_code(best) == sum_of_code(list->solutions));
    kbake_solution_free(best);
    kbake_solution_free(chosen);
    kbake_solution_list_free(list);
}

static void ask_line(kbake_library *library, char *line) {
    kbake_value problem[MOST_VALUES];
    kbake_value config[MOST_VALUES];
    size_t config_count = 0;
    kbake_query query = {.solver = strsep(&line, " "), .problem = problem};
    query.arch = strsep(&line, " ");
    query.num_cu = line ? strtoll(strsep(&line, " "), NULL, 10) : 0;
    while (line && query.problem_count + config_count < MOST_VALUES) {
        char *text = strsep(&line, " ");
        const bool is_param = text && *text == ':';
        const char *name = strsep(&text, "=") + is_param;
        *(is_param ? &config[config_count++] : &problem[query.problem_count++]) =
            (kbake_value){name, KBAKE_WORD, 0, text};
    }
    ask(library, &query, config, config_count);
}

static void read_archive(const char *path, struct text queries) {
    kbake_library *library;
    kbake_error error;
    const kbake_status status = kbake_open(path, NULL, NULL, &library, &error);
    check_error(status, &error, library);
    char *const lines = strndup(queries.bytes, queries.length);
    char *rest = lines;
    for (int n = 0; library && rest && n < MOST_QUERIES; n++)
        ask_line(library, strsep(&rest, "\n"));
    free(lines);
    kbake_close(library);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct text whole = {(const char *)data, size};
    struct text rest = whole;
    struct text parts[PART_COUNT];
    bool has_all_parts = true;
    for (int n = 0; n < BLOCK && has_all_parts; n++)
        parts[n] = take_until(&rest, SEPARATOR, &has_all_parts);
    parts[BLOCK] = rest;
    char path[sizeof "fuzzed-.kbake" + INTEGER_TEXT_SIZE];
    (void)snprintf(path, sizeof path, "fuzzed-%d.kbake", (int)getpid());
    if (has_all_parts)
        write_archive(path, parts);
    else
        write_file(path, whole);
    read_archive(path, has_all_parts ? parts[QUERIES] : text_of("s gfx90a 104 m=1 n=2 dtype=f16 flag=true label=a"));
    unlink(path);
    return 0;
}

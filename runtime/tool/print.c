#include "print.h"

#include <inttypes.h>

#include "../src/text.h"

/* Each item stands on a line of its own, and is indented by one space for each level. The caller asks the file for
 * errors at the end. */
// NOLINTBEGIN(cert-err33-c)
struct printer {
    FILE *file;
    int depth;
    bool is_empty; /* Whether the innermost list or map has no item yet. */
};

static void print_escape(FILE *file, int32_t unit) { fprintf(file, "\\u%04x", (unsigned)unit); }

void print_string(FILE *file, const char *string) {
    static const char special[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    if (!string) {
        fputs("null", file);
        return;
    }
    const struct text text = text_of(string);
    fputc('"', file);
    for (size_t at = 0; at < text.length;) {
        const int32_t character = text_next_character(text, &at);
        if (character < 0) { /* This is how Python keeps a byte that is not UTF-8. */
            print_escape(file, 0xDC00 + (unsigned char)string[at++]);
        } else if (character > 0xFFFF) {
            print_escape(file, 0xD800 + ((character - 0x10000) >> 10));
            print_escape(file, 0xDC00 + (character & 0x3FF));
        } else if (character < 0x80 && is_one_of((char)character, special)) {
            fprintf(file, "\\%c", letters[strchr(special, character) - special]);
        } else if (character < ' ' || character > '~') {
            print_escape(file, character);
        } else {
            fputc(character, file);
        }
    }
    fputc('"', file);
}

/* The key is NULL for an item of a list. */
static void start_item(struct printer *printer, const char *key) {
    if (printer->depth)
        fprintf(printer->file, "%s\n%*s", printer->is_empty ? "" : ",", printer->depth, "");
    printer->is_empty = false;
    if (key) {
        print_string(printer->file, key);
        fputs(": ", printer->file);
    }
}

static void begin(struct printer *printer, const char *key, char bracket) {
    start_item(printer, key);
    fputc(bracket, printer->file);
    printer->depth++;
    printer->is_empty = true;
}

static void end(struct printer *printer, char bracket) {
    printer->depth--;
    if (!printer->is_empty)
        fprintf(printer->file, "\n%*s", printer->depth, "");
    fputc(bracket, printer->file);
    printer->is_empty = false;
}

static void put_word(struct printer *printer, const char *key, const char *word) {
    start_item(printer, key);
    fputs(word, printer->file);
}

static void put_string(struct printer *printer, const char *key, const char *string) {
    start_item(printer, key);
    print_string(printer->file, string);
}

static void put_integer(struct printer *printer, const char *key, int64_t integer) {
    start_item(printer, key);
    fprintf(printer->file, "%" PRId64, integer);
}
// NOLINTEND(cert-err33-c)

static void put_boolean(struct printer *printer, const char *key, bool truth) {
    put_word(printer, key, truth ? "true" : "false");
}

static void put_strings(struct printer *printer, const char *key, const char *const *strings, size_t count) {
    begin(printer, key, '[');
    for (size_t n = 0; n < count; n++)
        put_string(printer, NULL, strings[n]);
    end(printer, ']');
}

static void put_sizes(struct printer *printer, const char *key, const int64_t *sizes, size_t dimensions) {
    if (!dimensions) {
        put_word(printer, key, "null");
        return;
    }
    begin(printer, key, '[');
    for (size_t n = 0; n < dimensions; n++)
        put_integer(printer, NULL, sizes[n]);
    end(printer, ']');
}

static void put_argument(struct printer *printer, const kbake_argument *arg) {
    static const char *const sources[] = {"caller", "workspace", "expression", "scratch"};
    begin(printer, NULL, '{');
    put_string(printer, "name", arg->name);
    put_string(printer, "source", sources[arg->source]);
    put_string(printer, "type", arg->type);
    put_integer(printer, "offset", arg->offset);
    put_integer(printer, "size", arg->size);
    put_integer(printer, "divisor", arg->divisor);
    if (arg->source == KBAKE_FROM_EXPRESSION || arg->source == KBAKE_FROM_SCRATCH)
        put_integer(printer, "value", arg->value);
    else
        put_word(printer, "value", "null");
    put_string(printer, "element", arg->element);
    put_integer(printer, "parameter", (int64_t)arg->parameter);
    put_boolean(printer, "strided", arg->strided);
    put_integer(printer, "max_bytes", arg->max_bytes);
    end(printer, '}');
}

static void put_kernel(struct printer *printer, const kbake_kernel *kernel) {
    begin(printer, NULL, '{');
    put_string(printer, "sha256", kernel->sha256);
    put_string(printer, "entry", kernel->entry);
    put_strings(printer, "entries", kernel->entries, kernel->entry_count);
    put_sizes(printer, "grid", kernel->grid, kernel->grid_dimensions);
    put_sizes(printer, "block", kernel->block, kernel->block_dimensions);
    put_integer(printer, "shared_bytes", kernel->shared_bytes);
    if (kernel->args) {
        begin(printer, "args", '[');
        for (size_t n = 0; n < kernel->arg_count; n++)
            put_argument(printer, &kernel->args[n]);
        end(printer, ']');
    } else {
        put_word(printer, "args", "null");
    }
    begin(printer, "cluster", '[');
    for (size_t n = 0; n < kernel->cluster_dimensions; n++)
        put_integer(printer, NULL, kernel->cluster[n]);
    end(printer, ']');
    put_boolean(printer, "sets_cluster", kernel->sets_cluster);
    put_boolean(printer, "cooperative", kernel->cooperative);
    put_integer(printer, "size", (int64_t)kernel->code_size);
    end(printer, '}');
}

static void put_value(struct printer *printer, const kbake_value *value) {
    if (value->type == KBAKE_INTEGER)
        put_integer(printer, value->name, value->integer);
    else if (value->type == KBAKE_BOOLEAN)
        put_boolean(printer, value->name, value->integer);
    else
        put_string(printer, value->name, value->text);
}

void print_solution(FILE *file, const kbake_solution *solution) {
    struct printer printer = {.file = file};
    begin(&printer, NULL, '{');
    put_string(&printer, "solver", solution->solver);
    put_string(&printer, "origin", solution->origin);
    begin(&printer, "config", '{');
    for (size_t n = 0; n < solution->config_count; n++)
        put_value(&printer, &solution->config[n]);
    end(&printer, '}');
    put_integer(&printer, "workspace_bytes", solution->workspace_bytes);
    put_string(&printer, "arch", solution->arch);
    put_integer(&printer, "num_cu", solution->num_cu);
    begin(&printer, "kernels", '[');
    for (size_t n = 0; n < solution->kernel_count; n++)
        put_kernel(&printer, &solution->kernels[n]);
    end(&printer, ']');
    put_strings(&printer, "arguments", solution->arguments, solution->argument_count);
    end(&printer, '}');
}

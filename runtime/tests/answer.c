/* Calls the library for each line of standard input, which is a JSON map, and prints a JSON list of the results.
 * tests/c_library.py is the other end. */
#include <json.h>
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "print.h"

enum { MOST_VALUES = 64 };

static const char *string_at(json_object *call, const char *key) {
    return json_object_get_string(json_object_object_get(call, key));
}

/* A word is given as a list that holds its text. */
static size_t read_values(json_object *map, kbake_value values[MOST_VALUES]) {
    size_t count = 0;
    struct json_object_iterator at = json_object_iter_begin(map);
    for (; count < (size_t)json_object_object_length(map) && count < MOST_VALUES; json_object_iter_next(&at)) {
        const char *name = json_object_iter_peek_name(&at);
        json_object *value = json_object_iter_peek_value(&at);
        if (json_object_is_type(value, json_type_array))
            values[count++] =
                (kbake_value){name, KBAKE_WORD, 0, json_object_get_string(json_object_array_get_idx(value, 0))};
        else if (json_object_is_type(value, json_type_string))
            values[count++] = kbake_text(name, json_object_get_string(value));
        else if (json_object_is_type(value, json_type_boolean))
            values[count++] = kbake_boolean(name, json_object_get_boolean(value));
        else
            values[count++] = kbake_integer(name, json_object_get_int64(value));
    }
    return count;
}

static void print_strings(const char *const *strings, size_t count) {
    printf(",[");
    for (size_t n = 0; n < count; n++) {
        printf("%s", n ? "," : "");
        print_string(stdout, strings[n]);
    }
    printf("]");
}

static void open_library(json_object *call, kbake_library **library, kbake_error *error) {
    kbake_close(*library);
    if (kbake_open(string_at(call, "path"), string_at(call, "name"), string_at(call, "version"), library, error))
        return;
    const kbake_package *package = kbake_get_package(*library);
    print_string(stdout, package->name);
    printf(",");
    print_string(stdout, package->version);
    print_strings(package->archs, package->arch_count);
    print_strings(package->solvers, package->solver_count);
}

static void print_solutions(const kbake_solution *solutions, size_t count) {
    for (size_t n = 0; n < count; n++) {
        printf("%s[%u,", n ? "," : "", sum_of_code(&solutions[n]));
        print_solution(stdout, &solutions[n]);
        printf("]");
    }
}

static void ask(json_object *call, kbake_library *library, kbake_error *error) {
    kbake_value problem[MOST_VALUES];
    kbake_value config[MOST_VALUES];
    const kbake_query query = {string_at(call, "solver"),
                               string_at(call, "arch"),
                               json_object_get_int64(json_object_object_get(call, "num_cu")),
                               problem,
                               read_values(json_object_object_get(call, "problem"), problem),
                               string_at(call, "gpu")};
    json_object *asked = json_object_object_get(call, "config");
    const kbake_solution *solution = NULL;
    const kbake_solution_list *list = NULL;
    if (strcmp(string_at(call, "call"), "candidates") == 0)
        kbake_candidates(library, &query, &list, error);
    else if (asked)
        kbake_select_config(library, &query, config, read_values(asked, config), &solution, error);
    else
        kbake_select(library, &query, &solution, error);
    if (list)
        print_solutions(list->solutions, list->count);
    if (solution)
        print_solutions(solution, 1);
    kbake_solution_list_free(list);
    kbake_solution_free(solution);
}

int main(void) {
    kbake_library *library = NULL;
    char *line = NULL;
    size_t capacity = 0;
    printf("[");
    for (const char *comma = ""; getline(&line, &capacity, stdin) > 0; comma = ",") {
        json_object *call = json_tokener_parse(line);
        kbake_error error = {KBAKE_BAD_ARCHIVE, "it did not open"};
        printf("%s[[", comma);
        if (strcmp(string_at(call, "call"), "open") == 0)
            open_library(call, &library, &error);
        else if (strcmp(string_at(call, "call"), "chdir") == 0)
            error = (kbake_error){chdir(string_at(call, "path")) ? KBAKE_BAD_ARGUMENT : KBAKE_OK, ""};
        else if (library)
            ask(call, library, &error);
        printf("],\"%s\",", kbake_status_name(error.status));
        print_string(stdout, error.message);
        printf("]\n");
        json_object_put(call);
    }
    printf("]\n");
    free(line);
    kbake_close(library);
    return 0;
}

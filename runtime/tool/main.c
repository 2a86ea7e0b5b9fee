/* kbake-select: takes the arguments of `kbake select`, and prints what its --json prints. */
#include <errno.h>
#include <getopt.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "print.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "usage: kbake-select PATH SOLVER [FIELD=VALUE ...] [--arch ARCH] [--num-cu N] [--gpu MODEL]\n"
    "                    [--config PARAM=VALUE] [--name NAME] [--version VERSION] [--json]\n";

static const char help[] = "\nShow the solution that a device and a problem get, as JSON.\n\n"
                           "  PATH                  an archive, a folder of them, or an installed package's name\n"
                           "  SOLVER                the solver's name\n"
                           "  FIELD=VALUE           the problem, such as m=1024\n"
                           "  --arch ARCH           the device's target ID; needed where there are several archives\n"
                           "  --num-cu N            the device's multiprocessor count\n"
                           "  --gpu MODEL           the device's name, such as 'NVIDIA H200'\n"
                           "  --config PARAM=VALUE  ask for one config; repeat it\n"
                           "  --name NAME           the package, where a folder holds several\n"
                           "  --version VERSION     the version, where a folder holds several\n"
                           "  --json                changes nothing; `kbake select` needs it\n";

struct command {
    const char *path;
    const char *name;
    const char *version;
    kbake_query query;
    kbake_value *problem; /* These two have room for every word of the command line. */
    kbake_value *config;
    size_t config_count;
    bool wants_help;
};

/* Each function that returns an int returns the exit status so far. */
static int fail(int status, const char *message, const char *word) {
    (void)fputs(status == EXIT_USAGE ? usage : "", stderr);
    (void)fprintf(stderr, "kbake-select: %s%s%s%s\n", word ? "cannot use '" : "", word ? word : "", word ? "'; " : "",
                  message);
    return status;
}

static int add_value(char *word, kbake_value *values, size_t *count) {
    char *equals = strchr(word, '=');
    if (!equals)
        return fail(EXIT_FAILURE, "give a name and a value, as in m=1024", word);
    *equals = '\0';
    values[(*count)++] = (kbake_value){.name = word, .type = KBAKE_WORD, .text = equals + 1};
    return EXIT_SUCCESS;
}

static int read_num_cu(const char *word, int64_t *num_cu) {
    char *end;
    errno = 0;
    *num_cu = strtoll(word, &end, 10);
    const bool is_integer = end != word && !*end && !errno;
    if (is_integer && *num_cu > 0)
        return EXIT_SUCCESS;
    return fail(is_integer ? EXIT_FAILURE : EXIT_USAGE, "--num-cu is the device's multiprocessor count", word);
}

static int read_word(struct command *command, char *word) {
    if (command->query.solver)
        return add_value(word, command->problem, &command->query.problem_count);
    *(command->path ? &command->query.solver : &command->path) = word;
    return EXIT_SUCCESS;
}

static int read_command(int count, char **words, struct command *command) {
    enum { WORD = 1, ARCH, NUM_CU, GPU, CONFIG, NAME, VERSION, JSON, HELP };
    static const struct option options[] = {
        {"arch", required_argument, NULL, ARCH},
        {"num-cu", required_argument, NULL, NUM_CU},
        {"gpu", required_argument, NULL, GPU},
        {"config", required_argument, NULL, CONFIG},
        {"name", required_argument, NULL, NAME},
        {"version", required_argument, NULL, VERSION},
        {"json", no_argument, NULL, JSON},
        {"help", no_argument, NULL, HELP},
        {0},
    };
    int status = EXIT_SUCCESS;
    opterr = 0;
    for (int option; !status && (option = getopt_long(count, words, "-h", options, NULL)) != -1;) {
        if (option == WORD)
            status = read_word(command, optarg);
        else if (option == ARCH)
            command->query.arch = optarg;
        else if (option == NUM_CU)
            status = read_num_cu(optarg, &command->query.num_cu);
        else if (option == GPU)
            command->query.gpu = optarg;
        else if (option == CONFIG)
            status = add_value(optarg, command->config, &command->config_count);
        else if (option == NAME)
            command->name = optarg;
        else if (option == VERSION)
            command->version = optarg;
        else if (option == HELP || option == 'h')
            command->wants_help = true;
        else if (option != JSON)
            status = fail(EXIT_USAGE, "it is no option, or its value is missing", words[optind - 1]);
    }
    while (!status && optind < count) /* These follow a `--`. */
        status = read_word(command, words[optind++]);
    if (!status && !command->query.solver && !command->wants_help)
        return fail(EXIT_USAGE, "give a path and a solver", NULL);
    return status;
}

static int select_and_print(const struct command *command) {
    kbake_library *library;
    const kbake_solution *solution = NULL;
    kbake_error error;
    if (kbake_open(command->path, command->name, command->version, &library, &error) != KBAKE_OK)
        return fail(EXIT_FAILURE, error.message, NULL);
    if (command->config_count)
        kbake_select_config(library, &command->query, command->config, command->config_count, &solution, &error);
    else
        kbake_select(library, &command->query, &solution, &error);
    kbake_close(library);
    if (!solution)
        return fail(EXIT_FAILURE, error.message, NULL);
    print_solution(stdout, solution);
    putchar('\n');
    kbake_solution_free(solution);
    return EXIT_SUCCESS;
}

int main(int count, char **words) {
    kbake_value *values = calloc(2 * (size_t)count, sizeof *values);
    if (!values)
        return fail(EXIT_FAILURE, "out of memory", NULL);
    struct command command = {.query.problem = values, .problem = values, .config = values + count};
    int status = read_command(count, words, &command);
    if (!status && command.wants_help)
        printf("%s%s", usage, help);
    else if (!status)
        status = select_and_print(&command);
    free(values);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("kbake-select: cannot write the output");
        return EXIT_FAILURE;
    }
    return status;
}

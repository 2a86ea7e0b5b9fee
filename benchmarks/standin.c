// A stand-in for clang and lld that fills a tree of 100,000 jobs in minutes.
//
// Job number VARIANT gets real GEMM object number VARIANT mod COUNT from the folder OBJECTS, with the
// job's number in the padding of its ELF header. So the objects are distinct, and have the GEMM's
// sizes. One comes round again only after more bytes than either compressor looks back over.
// Questions about the toolchain go to the real CLANG.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int count;
static char** words;

static const char* after(const char* flag, int skip) {
  for (int i = 1; i + skip < count; ++i)
    if (!strcmp(words[i], flag)) return words[i + skip];
  return NULL;
}

static const char* starting(const char* prefix) {
  for (int i = 1; i < count; ++i)
    if (!strncmp(words[i], prefix, strlen(prefix))) return words[i] + strlen(prefix);
  return NULL;
}

static int link_object(void) {
  static char code[1 << 20];
  char path[4096];
  unsigned variant;
  if (after("--version", 0)) return puts("LLD stand-in") < 0;
  if (fscanf(fopen(words[count - 3], "r"), "%u", &variant) != 1) return 1;
  snprintf(path, sizeof path, "%s/%u.co", OBJECTS, variant % COUNT);
  size_t size = fread(code, 1, sizeof code, fopen(path, "r"));
  memcpy(code + 10, &variant, sizeof variant);
  return fwrite(code, 1, size, fopen(after("-o", 1), "w")) != size;
}

int main(int argc, char** argv) {
  count = argc, words = argv;
  if (strstr(argv[0], "ld.lld")) return link_object();
  if (starting("-D__INCLUDE_LEVEL__=")) return 1;  // several jobs at once, which kbake then scans one by one
  const char *variant = starting("-DVARIANT="), *include = starting("-I"), *depfile = after("-dependency-file", 2);
  if (!variant) return argv[0] = CLANG, execv(CLANG, argv);
  if (depfile)
    fprintf(fopen(depfile, "w"), "%s: %s %s/element.h %s/device.h %s/tile.h\n", after("-MT", 2), argv[argc - 1],
            include, include, include);
  if (!after("-E", 0)) return fputs(variant, fopen(after("-o", 1), "w")) < 0;
  fprintf(stderr, "#include <...> search starts here:\n %s\nEnd of search list.\n", include);
  return printf("int variant = %s;\n", variant) < 0;
}

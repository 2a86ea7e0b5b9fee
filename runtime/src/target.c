#include "target.h"

static const char *const feature_names[FEATURE_COUNT] = {"sramecc", "xnack"};

/* The AMD processors that are known, by the features that their target IDs may state. Spaces surround each name. */
static const char with_both[] = " gfx90a gfx942 gfx950 gfx906 gfx908 gfx9-4-generic ";
static const char with_sramecc[] = " gfx1250 gfx1251 gfx1250-strict gfx12-5-generic ";
static const char with_xnack[] =
    " gfx900 gfx902 gfx904 gfx909 gfx90c gfx1010 gfx1011 gfx1012 gfx1013 gfx9-generic gfx10-1-generic ";
static const char with_neither[] = " gfx803 gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx1100 gfx1101 "
                                   "gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1200 gfx1201 "
                                   "gfx1154 gfx1170 gfx1171 gfx1172 gfx1310 gfx10-3-generic gfx11-generic "
                                   "gfx11-7-generic gfx12-generic gfx13-generic ";
/* These have XNACK but no switch for it, so the setting that some runtimes report for them tells nothing. */
static const char with_fixed_xnack[] = " gfx1250 gfx1251 gfx1250-strict gfx12-5-generic ";

static bool is_listed(const char *list, const char *processor) {
    for (const char *at = strstr(list, processor); at; at = strstr(at + 1, processor)) {
        if (at[-1] == ' ' && at[strlen(processor)] == ' ')
            return true;
    }
    return false;
}

static bool has_feature(const char *processor, enum feature feature) {
    return is_listed(with_both, processor) || is_listed(feature == XNACK ? with_xnack : with_sramecc, processor);
}

/* An AMD processor that is newer than this library may have either feature. */
static bool may_state(const struct target *target, enum feature feature) {
    const char *processor = target->processor;
    if (target->capability)
        return false;
    return has_feature(processor, feature) || !(is_listed(with_sramecc, processor) ||
                                                is_listed(with_xnack, processor) || is_listed(with_neither, processor));
}

/* Moves past the prefix, if the text starts with it in either case. */
static bool skip(struct text *text, const char *prefix) {
    size_t n = 0;
    for (; prefix[n]; n++) {
        if (n == text->length || to_lower(text->bytes[n]) != prefix[n])
            return false;
    }
    *text = (struct text){text->bytes + n, text->length - n};
    return true;
}

static bool read_processor(struct text *text, struct target *target) {
    size_t n = 0;
    for (; n < text->length && text->bytes[n] != ':'; n++) {
        const char c = to_lower(text->bytes[n]);
        if (n == PROCESSOR_SIZE - 1 || !(is_letter(c) || (n && (is_digit(c) || c == '_' || c == '-'))))
            return false;
        target->processor[n] = c;
    }
    *text = (struct text){text->bytes + n, text->length - n};
    return n >= 2;
}

static void read_capability(struct target *target) {
    if (strncmp(target->processor, "sm_", 3) != 0)
        return;
    const char *const digits = target->processor + 3;
    const size_t count = strspn(digits, "0123456789");
    const char suffix = digits[count];
    if (count < 2 || count > 3 || *digits == '0' || (suffix && (!is_one_of(suffix, "af") || digits[count + 1])))
        return;
    for (size_t n = 0; n < count; n++)
        target->capability = 10 * target->capability + digits[n] - '0';
    target->suffix = suffix;
    target->major = target->capability / 10;
    target->minor = target->capability % 10;
}

/* AMD's names are gfx<major><minor><stepping>, gfx<major>-generic and gfx<major>-<minor>-generic. */
static void read_generation(struct target *target) {
    if (strncmp(target->processor, "gfx", 3) != 0)
        return;
    const char *const digits = target->processor + 3;
    const size_t length = strcspn(digits, "-");
    const char *rest = strcmp(digits + length, "-strict") == 0 ? "" : digits + length;
    const size_t count = *rest || length < 2 ? length : length - 2;
    char minor = '0';
    if (count < 1 || count > 2 || *digits == '0' || strspn(digits, "0123456789") < count)
        return;
    if (!*rest) {
        if (length < 3 || !is_one_of(digits[count + 1], "0123456789abcdef"))
            return;
        minor = digits[count];
    } else if (strcmp(rest, "-generic") != 0) {
        if (!rest[1] || strcmp(rest + 2, "-generic") != 0)
            return;
        minor = rest[1];
    }
    if (!is_one_of(minor, "0123456789"))
        return;
    target->major = count == 1 ? digits[0] - '0' : 10 * (digits[0] - '0') + digits[1] - '0';
    target->minor = minor - '0';
}

bool target_parse(struct text text, struct target *target, kbake_error *error) {
    struct text rest = text_stripped(text);
    *target = (struct target){0};
    skip(&rest, "amdgcn-amd-amdhsa--");
    if (!read_processor(&rest, target))
        return FAIL(error, KBAKE_BAD_ARGUMENT,
                    QUOTED " is not a target ID; write one like gfx90a, gfx90a:xnack- or sm_90", text.bytes);
    read_capability(target);
    read_generation(target);
    while (rest.length) {
        const enum feature feature = skip(&rest, ":sramecc") ? SRAMECC : skip(&rest, ":xnack") ? XNACK : FEATURE_COUNT;
        const char sign = (char)(skip(&rest, "+") ? '+' : skip(&rest, "-") ? '-' : 0);
        if (feature == FEATURE_COUNT || !sign || target->features[feature])
            return FAIL(error, KBAKE_BAD_ARGUMENT,
                        "bad feature in " QUOTED
                        "; give sramecc and xnack at most once each, with + or -, as in gfx90a:xnack-",
                        text.bytes);
        if (feature == XNACK && is_listed(with_fixed_xnack, target->processor))
            continue;
        if (!may_state(target, feature))
            return FAIL(error, KBAKE_BAD_ARGUMENT, "%s has no %s feature; drop it from " QUOTED, target->processor,
                        feature_names[feature], text.bytes);
        target->features[feature] = sign;
    }
    return true;
}

void target_spell(const struct target *target, char text[TARGET_TEXT_SIZE]) {
    char *end = stpcpy(text, target->processor);
    for (int feature = 0; feature < FEATURE_COUNT; feature++) {
        if (target->features[feature]) {
            end = stpcpy(stpcpy(end, ":"), feature_names[feature]);
            end = stpcpy(end, target->features[feature] == '+' ? "+" : "-");
        }
    }
}

const char *target_feature(const struct target *target, enum feature feature) {
    if (target->features[feature])
        return target->features[feature] == '+' ? "on" : "off";
    return has_feature(target->processor, feature) ? "any" : "unsupported";
}

/* These are outside NVIDIA's promise that a cubin runs on later minor revisions. */
static bool is_tegra(int capability) {
    return capability == 53 || capability == 62 || capability == 72 || capability == 87 || capability == 101 ||
           capability == 110;
}

/* The nearest revision is best, and then the suffixes in the order "a", "f", none. */
static int rank_cubin(const struct target *target, const struct target *device) {
    const int gap = device->capability - target->capability;
    const bool only_exact = target->suffix == 'a' || is_tegra(target->capability) || is_tegra(device->capability);
    if (device->capability / 10 != target->capability / 10 || gap < 0 || (gap && only_exact))
        return DOES_NOT_RUN;
    return 3 * gap + (target->suffix == 'a' ? 0 : target->suffix == 'f' ? 1 : 2);
}

/* The processor's own code is better than generic code. Then come both features, sramecc only, xnack only, neither. */
int target_rank(const struct target *target, struct value members, const struct target *device) {
    if (target->capability && device->capability)
        return rank_cubin(target, device);
    const bool is_exact = strcmp(target->processor, device->processor) == 0;
    bool runs = is_exact;
    for (size_t n = 0; n < members.length && !runs; n++)
        runs = text_is(value_text(members.items[n]), device->processor);
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        runs = runs && (!target->features[feature] || target->features[feature] == device->features[feature]);
    return runs ? 4 * !is_exact + 2 * !target->features[SRAMECC] + !target->features[XNACK] : DOES_NOT_RUN;
}

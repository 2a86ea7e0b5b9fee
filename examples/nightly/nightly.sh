#!/usr/bin/env bash
# Builds tonight's version of the kbake project in the current folder, and compares it with the last good night's.
set -euo pipefail

if [ $# -lt 3 ]; then
    echo "usage: $0 RELEASE STATE OUT [scons variables, such as arch=gfx90a]" >&2
    exit 2
fi
release=$1 # the coming release, such as 1.2.0
state=$2   # kept from night to night: the store, and the last good night's archives
out=$3     # a new or empty folder, for what is published
shift 3

if [ -e "$out" ] && [ -n "$(ls -A "$out")" ]; then
    echo "$0: $out is not empty; give a new folder, so that no old archive passes for tonight's" >&2
    exit 2
fi
mkdir -p "$state" "$out"

# The checks read .kbake archives, so those are written beside whatever format= asks for.
variables=()
for variable in "$@"; do
    case $variable in
    format=*) variables+=("$variable,kbake") ;;
    *) variables+=("$variable") ;;
    esac
done

# A tilde sorts a nightly before its release.
version=$release~${NIGHTLY_DATE:-$(date -u +%Y%m%d)}
scons -Q "${variables[@]}" "version=$version" "cache=$state/store" "dist_dir=$out"
kbake verify "$out"

status=0
growth=${NIGHTLY_MAX_GROWTH:-10%}
if [ -d "$state/last" ]; then
    kbake diff "$state/last" "$out" --fail-on coverage,tuning,spills --max-growth "$growth" |
        tee "$out/diff.txt" || status=$?
    kbake report "$out" --since "$state/last" --max-growth "$growth" -o "$out/report.html"
else
    kbake report "$out" -o "$out/report.html"
fi

sums=$(cd "$out" && find . -type f -printf '%P\0' | LC_ALL=C sort -z | xargs -0 sha256sum --)
printf '%s\n' "$sums" >"$out/SHA256SUMS"
kbake gc "$state/store" --max-size "${NIGHTLY_STORE_SIZE:-4G}"

# A failed night does not become the baseline, or the next one would pass with the same loss.
if [ "$status" = 3 ] && [ "${NIGHTLY_ACCEPT:-}" = true ]; then
    status=0
elif [ "$status" = 3 ]; then
    echo "$0: a check failed; if the change is meant, run once with NIGHTLY_ACCEPT=true" >&2
fi
if [ "$status" = 0 ]; then
    rm -rf "$state/next"
    mkdir "$state/next"
    cp -- "$out"/*.kbake "$state/next"
    rm -rf "$state/last"
    mv "$state/next" "$state/last"
fi
exit "$status"

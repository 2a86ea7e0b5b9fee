"""audit= compiles jobs again with their plain commands, and compares."""

import hashlib
import re

import pytest

import needs

ALL = "configs=all"


@pytest.mark.parametrize(("share", "audited"), [("all", 4), ("50%", 2), ("5%", 1), ("none", 0)])
def test_a_share_of_all_the_jobs_is_compiled_again_fresh_or_not(scale, tmp_path, share, audited):
    scale.wrap_compiler(f"echo >> {tmp_path}/log")
    scale.build(ALL)
    report = scale.build(ALL, f"audit={share}").report
    assert (report["audited"], report["compiled"], report["written"]) == (audited, 0, [])
    assert len((tmp_path / "log").read_text()) == 4 + audited


def test_a_difference_names_the_target_and_both_hashes_and_spares_the_archive(scale, tmp_path):
    scale.wrap_compiler(f'case "$*" in *FACTOR=2*) [ -e {tmp_path}/drift ] && exec {needs.zig()} clang "$@" -O0;; esac')
    scale.build()
    before, code = scale.archive().read_bytes(), scale.open().select("scale", problem={"n": 1024}).kernels[0].code
    (tmp_path / "drift").touch()
    run = scale.scons("audit=all", "version=2").refused("1 difference", "scale.gfx90a.cu104.2-")
    packaged, plain = re.findall("[0-9a-f]{64}", run.stderr)
    assert plain != packaged == hashlib.sha256(code).hexdigest()
    assert [each["plain_sha256"] for each in run.report["audit_differences"]] == [plain]
    assert scale.archive().read_bytes() == before


@pytest.mark.parametrize("value", ["5", "101%", "some"])
def test_a_bad_share_is_refused(scale, value):
    scale.scons(f"audit={value}").refused(f"audit={value}", "such as 5%")

"""Versions, against the order that packaging, dpkg and rpm each give them."""

import random
import subprocess
from itertools import pairwise

import pytest
from packaging.version import Version

import needs
from kbake.model.version import age_order, python_version, system_version


def random_versions(releases, labels, count):
    """PEP 440 versions in all of their spellings, drawn from so few numbers that each part decides some comparison."""
    chance = random.Random(1)

    def part(words, numbers=("", "0", "1", "2", "10")):
        mark = chance.choice(["", ".", "-", "_"]) + chance.choice(words) + chance.choice(["", "", "."])
        return chance.choice(["", mark + chance.choice(numbers)])

    stages = ["a", "alpha", "b", "Beta", "c", "rc", "RC", "pre", "preview"]
    return [
        chance.choice(releases)
        + part(stages, ("", "1", "10", "20260131"))
        + part(["post", "rev", "r"])
        + part(["dev"])
        + chance.choice(["", "", chance.choice(labels)])
        for _ in range(count)
    ]


def dpkg_compare(pairs):
    script = 'while read a b; do dpkg --compare-versions "$a" eq "$b" && echo 0 && continue\n'
    script += 'dpkg --compare-versions "$a" lt "$b" && echo -1 || echo 1; done'
    needs.program("dpkg")
    done = subprocess.run(
        ["sh", "-c", script], input="".join(f"{a} {b}\n" for a, b in pairs), capture_output=True, text=True
    )
    assert not done.stderr
    return list(map(int, done.stdout.split()))


def rpm_compare(pairs):
    calls = " ".join(f"print(rpm.vercmp('{a}', '{b}') .. ' ')" for a, b in pairs)
    return list(map(int, subprocess.check_output([needs.program("rpm"), "--eval", f"%{{lua: {calls}}}"]).split()))


def test_age_and_the_wheels_spelling_are_those_of_pep_440():
    releases = ["1", "1.0", "1.2", "v1.2", "1.2.0", "1.02.1", "1.10", "0"]
    versions = [*random_versions(releases, ["+a", "+A.01", "+a-2", "+a.b", "+a10", "+a9", "+5", "+10"], 5000), "1.2-3"]
    versions += ["1.2+git-20260131", "1.2+nightly.5", "1.2rc-20260131"]
    for version in versions:
        assert python_version(version) == str(Version(version))
    for old, new in pairwise(sorted(versions, key=Version)):
        assert age_order(old) == age_order(new) if Version(old) == Version(new) else age_order(old) < age_order(new)


@pytest.mark.parametrize("compare", [dpkg_compare, rpm_compare])
@pytest.mark.parametrize("label", ["+rocm6.2", "+git_1", "+5"])
def test_dpkg_and_rpm_order_the_respelt_versions_as_pep_440_does(compare, label):
    """Neighbours in sorted order are enough, because each tool's order is transitive."""
    versions = sorted(random_versions(["1.2", "1.2.0.1", "1.2.1", "1.10"], [label], 400), key=Version)
    expected = [-(Version(old) < Version(new)) for old, new in pairwise(versions)]
    assert compare(list(pairwise(map(system_version, versions)))) == expected


@pytest.mark.parametrize("compare", [dpkg_compare, rpm_compare])
def test_a_nightly_comes_before_what_it_leads_to_and_after_the_last_release(compare):
    for versions in (
        ["1.1.9", "1.2.0.dev3", "1.2.0~20260130", "1.2.0-20260131", "1.2.0"],
        ["1.2.0b1", "1.2.0rc1~20260130", "1.2.0rc1~20260131", "1.2.0rc1", "1.2.0rc2~20260201", "1.2.0"],
    ):
        assert set(compare(list(pairwise(map(system_version, versions))))) == {-1}
        for key in (age_order, lambda version: Version(python_version(version))):
            assert all(key(old) < key(new) for old, new in pairwise(versions))


def test_versions_that_pep_440_lacks_are_ordered_too():
    versions = ["trunk", "1.9", "1.10a20260130", "1.10~20260131", "1.10~git9", "1.10~git10", "1.10", "1.10.x", "1.10.1"]
    assert all(age_order(old) < age_order(new) for old, new in pairwise(versions))
    assert [python_version(each) for each in ("1.10~git9", "1.10.x", "1.0~post1")] == [None] * 3

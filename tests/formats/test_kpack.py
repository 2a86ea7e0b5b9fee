"""format=kpack, read back from the format's description alone."""

import struct

import msgpack
import pytest
import zstandard

from harness import Project, hip


def unpack(path):
    data = path.read_bytes()
    assert data[:8] == b"KPAK\1\0\0\0"
    assert data[16:64] == bytes(48)
    (offset,) = struct.unpack_from("<Q", data, 8)
    toc = msgpack.unpackb(data[offset:])
    assert (toc["zstd_offset"], toc["zstd_size"]) == (64, offset - 64)
    frames, position = [], 68
    for _ in range(*struct.unpack_from("<I", data, 64)):
        (size,) = struct.unpack_from("<I", data, position)
        frames.append(data[position + 4 : position + 4 + size])
        position += 4 + size
    assert position == offset
    return toc, frames


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("kpack") / "project").with_scale()
    project.solver(
        "typed",
        """\
        problem: {wide: [false, true]}
        params: {layout: ["a/b,c#1%"]}
        default: {layout: "a/b,c#1%"}
        kernels:
          - source: k.hip
            defines:
              N: ${num_cu if wide else 1}
          - source: last.hip
        """,
        k_hip=hip("k", "N"),
        last_hip=hip("last"),
    )
    project.solver("plain", "kernels: [{source: ../typed/last.hip}]")
    project.variables |= {"format": "kbake,kpack", "arch": "gfx90a:xnack-", "num_cu": 104}
    project.build()
    return project


def test_entry_names_spell_the_solver_config_and_problem(built):
    toc, _ = unpack(built.root / "dist/lib_gfx90a:xnack-.kpack")
    assert (toc["format_version"], toc["group_name"], toc["gfx_arches"]) == (1, "lib", ["gfx90a:xnack-"])
    assert list(toc["toc"]) == [
        "plain/default#0",
        "scale/factor=1#0",
        "scale/factor=2#0",
        *(f"typed/layout=a%2Fb%2Cc%231%25/wide={wide},num_cu=104#{n}" for wide in ("false", "true") for n in (0, 1)),
    ]


def test_each_object_is_one_frame_with_a_checksum(built):
    toc, frames = unpack(built.root / "dist/lib_gfx90a:xnack-.kpack")
    assert toc["compression_scheme"] == "zstd-per-kernel"
    assert all(zstandard.get_frame_parameters(frame).has_checksum for frame in frames)
    assert len(set(frames)) == len(frames) == 5 < len(toc["toc"])
    entry = toc["toc"]["scale/factor=2#0"]["gfx90a:xnack-"]
    code = built.open().select("scale", problem={"n": 1024}).kernels[0].code
    assert (entry["type"], entry["original_size"]) == ("hsaco", len(code))
    assert zstandard.decompress(frames[entry["ordinal"]]) == code


def test_it_is_reproducible(built):
    built.assert_as_clean("-j1", env={"PYTHONHASHSEED": 7})


def test_another_vendors_arch_is_refused(scale):
    scale.write("arch_profiles/other1.yaml", "num_cu: [8]\nwave_size: 32\nlds_bytes: 65536\n")
    scale.scons("format=kpack", "arch=other1").refused("AMD kernels only", "other1")

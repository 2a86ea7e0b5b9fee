"""The pages of the manual whose commands need Debian's MIOpen."""

import guides


def test_the_guide_leads_to_a_deb(asking):
    asking.script("bin/kbake", 'exec python3 -m kbake "$@"')
    asking.system.variables["PATH"] += f":{asking.system.inside(asking.root / 'bin')}"
    guides.follow("docs/miopen.md", asking.root, asking.system.run)


def test_hiprtcs_header_is_saved_as_the_page_says_and_serves_a_key_list(asking):
    source = 'extern "C" __global__ void k(int *out) { out[threadIdx.x] = blockIdx.x; }\n'
    blocks = guides.blocks("docs/miopen.md")
    (declaration,) = (each.text for each in blocks if "keys:" in each.text)
    (saving,) = (each.commands for each in blocks if "__hipRTC_header" in each.text)
    key = '{"kernel_name": "k.cpp.o", "kernel_args": " -mcpu=gfx942"}\n'
    asking.solver("db", declaration.replace("/path/to/MIOpen/src/kernels", "."), k_cpp=source)
    asking.write("kernels/db/gfx942.kdb.keys.jsonl", key)
    assert asking.system.run(asking.root / "kernels/db", "bash", "-ec", saving).status == 0
    assert asking.build("arch=gfx942").report["compiled"] == 1

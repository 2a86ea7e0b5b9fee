"""Two builds of one project that differ in every way that `diff` and `report` tell of."""

import shutil

from harness import Project, hip

# 1,024 work-items leave each 128 registers, and the volatile accesses keep all the values live at once.
HUNGRY = """\
extern "C" __attribute__((global)) void hungry(volatile int *data) {
  __attribute__((shared)) volatile int tile[LIVE];
  int values[LIVE];
#pragma unroll
  for (int i = 0; i < LIVE; i++) values[i] = data[i];
#pragma unroll
  for (int i = 0; i < LIVE; i++) tile[i] = values[i];
}
"""
SIZED = """\
problem: {n: int}
kernels:
  - source: k.hip
    defines:
      N: ${n}
"""
TYPED = "problem: {dtype: [f16, f32, f64]}\nkernels: [{source: k.hip}]\n"


def two_nights(root):
    """The builds are in the folders `old` and `dist`."""
    project = Project(root).with_scale()
    project.variables["format"] = "kbake,kdb,kpack"
    project.solver("hungry", "kernels: [{source: h.hip, options: [-O2], defines: {LIVE: 8}}]", h_hip=HUNGRY)
    project.solver("sized", SIZED, k_hip=hip("k", "N"), problems_csv="n\n1\n2\n")
    for name in ("typed", "retired", "steady"):
        project.solver(name, TYPED, k_hip=hip("k"))
    project.append("kernels/steady/solver.yaml", "applies: arch.name == 'gfx90a'\n")
    project.build("arch=gfx90a,gfx908", "dist_dir=old")

    project.replace("kernels/hungry/solver.yaml", "LIVE: 8", "LIVE: 160")
    project.replace("kernels/scale/tuning/gfx90a.csv", "1024,2,", "1024,3,\ngfx90a,104,64,1,")
    project.write("kernels/sized/problems.csv", "n\n1\n")
    project.replace("kernels/typed/solver.yaml", ", f64]}", "]}\napplies: dtype != 'f16'")
    shutil.rmtree(project.root / "kernels/retired")
    project.solver("fresh", "kernels: [{source: f.hip}]", f_hip=hip("f"))
    project.write("arch_profiles/gfx942.yaml", "num_cu: [304]\nwave_size: 64\nlds_bytes: 65536\ntuning_from: gfx90a\n")
    project.build("arch=gfx90a,gfx942", "version=1.1")
    return project

"""The origin that the report gives a target, against what selection says."""

import random
from itertools import product

from harness import hip
from kbake.archive.inventory import take_inventory
from kbake.archive.reader import Archive

RANKING = ["tuned", "borrowed", "default", "packaged"]
COUNTS = (104, 110)
# The define compiles names in, but its value never changes, so that all targets share one job.
DECLARATION = """\
problem: {dtype: [a, b, c], n: int}
params: {tile: [1, 2, 3, 4, 5, 6, 7, 8]}
default:
  - {when: "dtype == 'a'", config: {tile: 1}}
  - {when: "arch.name == 'gfx90a'", config: {tile: 2}}
  - {config: {tile: 3}}
kernels: [{source: k.hip, defines: {SAME: "${%s}"}}]
"""


def test_a_targets_origin_is_the_best_that_selection_gives_it(project):
    chance = random.Random(1)
    compiled_in = {"plain": "1", "typed": "dtype == ''", "counted": "dtype == '' or num_cu == 0"}
    for name, expression in compiled_in.items():
        # Each row has a value of n to itself, but for two CU counts, so that no row hides another from selection.
        rows = [
            f"{arch},{count},{dtype},{n},{chance.randint(2, 7)}\n"
            for n, (arch, dtype) in enumerate(product(["gfx90a", "gfx908"], ["", "a", "b"]))
            for count in chance.sample(COUNTS, chance.randint(1, 2) if name == "counted" else 1)
        ]
        table = "arch,num_cu,dtype,n,tile\n" + "".join(rows)
        project.solver(name, DECLARATION % expression, k_hip=hip("k"), tuning__rows_csv=table)
    profile = "num_cu: [104, 110]\nwave_size: 64\nlds_bytes: 65536\ntuning_from: gfx908\n"
    project.write("arch_profiles/gfx90a.yaml", profile)
    project.build("configs=all")
    library, inventory, seen = project.open(), take_inventory(Archive(str(project.archive()))), set()
    for name in compiled_in:
        for target in inventory.read_solver(name).targets:
            dtypes = [target.problem["dtype"]] if target.problem else "abc"
            solutions = [
                library.select(name, num_cu=count, problem={"dtype": dtype, "n": n})
                for count, dtype, n in product(target.counts, dtypes, range(7))
            ]
            origins = [each.origin for each in solutions if each.config == target.config]
            assert target.origin == min(origins, key=RANKING.index, default="packaged"), (name, target)
            seen.add(target.origin)
    assert seen == set(RANKING)

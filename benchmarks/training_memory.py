"""Peak memory of a whole `mobile` run of one epoch a stage.

python benchmarks/training_memory.py [PHOTOS...]   # 200 by default
"""

import csv
import sys
import tempfile
from pathlib import Path

from common import data_folder, print_table, timed

from cofida_mobile.data import read_data


def row(count: int) -> list[object]:
    data = read_data(data_folder("milk10k"))
    with tempfile.TemporaryDirectory() as temporary:
        table, recipe = Path(temporary, "photos.csv"), Path(temporary, "short.toml")
        recipe.write_text("[teacher]\nepochs = 1\n[student]\nepochs = 1\n")
        with table.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["path", "label", "group", "domain", *(f"concept_{name}" for name in data.concepts)])
            writer.writerows([s.path.resolve(), s.label, s.group, s.domain, *s.concepts] for s in data.samples[:count])
        _, memory = timed("-m", "cofida_mobile", "train", table, "--recipe", recipe, "--out", Path(temporary, "run"))
    return [count, f"{memory:.2f}"]


if __name__ == "__main__":
    print_table(["photos", "peak memory, GB"], [row(int(count)) for count in sys.argv[1:] or [200]])

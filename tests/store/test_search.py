"""A search finds just what trying every name in every folder would."""

import os
import random

from kbake.model.files import Search
from kbake.store.hashes import FileHashes
from kbake.store.snapshot import Snapshot

PARTS = ["a", "b", "A", "c.h", "d.h", "..", "."]


def test_a_search_agrees_with_trying_each_path(tmp_path):
    chance, found_any = random.Random(1), 0
    for number in range(30):
        root = tmp_path / f"{number}/x/y/z/w/v/u"
        for _ in range(12):
            folder = root.joinpath(*chance.choices(PARTS[:3], k=chance.randrange(3)))
            folder.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(path := folder / chance.choice(PARTS[3:5])):
                path.symlink_to(chance.choice(["../c.h", "a", "nowhere"])) if chance.random() < 0.3 else path.touch()
        folders = tuple("".join(f"{p}/" for p in chance.choices(PARTS, k=chance.randrange(3))) for _ in range(6))
        names = tuple("/".join(chance.choices(PARTS, k=chance.randrange(1, 4))) for _ in range(40))
        expected = {folder + name for folder in folders for name in names if os.path.isfile(f"{root}/{folder}{name}")}
        assert set(Snapshot(FileHashes(str(root), os.devnull)).find(Search(folders, names))) == expected
        found_any += bool(expected)
    assert found_any > 15

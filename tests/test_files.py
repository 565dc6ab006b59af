"""The atomic writer, against kills, full disks and rivals."""

import errno
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from rdes.errors import InputError, RDESError
from rdes.io.files import atomic, read_folder, write_text

WRITER = """
import os, resource, sys
from pathlib import Path
from rdes.io.files import atomic

target, steps, room = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])

def die_in_time(event, arguments):
    global steps
    if event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir") and (steps := steps - 1) == 0:
        os.kill(os.getpid(), 9)

resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
sys.addaudithook(die_in_time)
with atomic(target) as draft:
    draft.mkdir()
    for name in "ab":
        (draft / name).write_text("new")
"""


def write(folder, version):
    with atomic(folder) as draft:
        for name in "ab":
            write_text(draft / name, version)


def read(folder):
    try:
        return [(folder / name).read_text() for name in "ab"]
    except OSError:
        raise InputError("There is no such folder.") from None


def writer(folder, steps=0, room=1000):
    return subprocess.run([sys.executable, "-c", WRITER, folder, str(steps), str(room)], capture_output=True, text=True)


def test_a_kill_at_any_step_leaves_the_old_or_the_new_and_no_draft_outlives_the_next_write(tmp_path):
    folder, seen, vanished = tmp_path / "out [1]", set(), 0
    for steps in count(1):
        write(folder, "old")
        assert not [path for path in tmp_path.glob(".*/*") if path.name not in ("lock", ".gitignore")]
        if not writer(folder, steps).returncode:
            break
        vanished += not folder.exists()
        seen.add(tuple(read_folder(folder, read)))
        assert not list(tmp_path.glob(".*/*/*"))
    assert seen == {("old", "old"), ("new", "new")} and vanished


def test_a_write_without_room_is_named_and_leaves_the_old(tmp_path):
    write(tmp_path / "out", "old")
    assert f"Cannot write {tmp_path / 'out'}: File too large" in writer(tmp_path / "out", room=1).stderr
    assert read(tmp_path / "out") == ["old", "old"] and len(list(tmp_path.iterdir())) == 1


def test_a_read_only_output_is_refused_and_the_longest_name_works(tmp_path, monkeypatch):
    write(folder := tmp_path / ("x" * 255), "old")
    monkeypatch.setattr("os.access", lambda *_: False)  # root may write anywhere
    with pytest.raises(InputError, match="read-only"):
        write(folder, "new")
    assert read(folder) == ["old", "old"]


def test_another_error_is_not_taken_for_a_full_disk(tmp_path):
    with pytest.raises(OSError, match="input") as error, atomic(tmp_path / "out"):
        raise OSError(errno.EIO, "input")
    assert not isinstance(error.value, RDESError) and not list(tmp_path.iterdir())


def test_a_second_writer_leaves_the_first_ones_draft_alone(tmp_path):
    with atomic(tmp_path / "out") as draft:
        write(draft, "first")
        assert not writer(tmp_path / "out").returncode
        assert read(tmp_path / "out") == ["new", "new"]
    assert read(tmp_path / "out") == ["first", "first"]


def test_writers_at_once_all_succeed_and_one_version_stays(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: write(tmp_path / "out", str(n)), range(100)))
    assert len(set(read(tmp_path / "out"))) == 1 and len(list(tmp_path.iterdir())) == 1


def test_a_reader_never_mixes_two_versions(tmp_path):
    def interrupted(folder):
        first = (folder / "a").read_text()
        if first == "old":
            write(folder, "new")
        return [first, (folder / "b").read_text()]

    write(tmp_path / "out", "old")
    assert read_folder(tmp_path / "out", interrupted) == ["new", "new"]

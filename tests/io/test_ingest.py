import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest
import yaml
from scripted import EXAMPLE

from rdes.errors import InputError
from rdes.io.ingest import audit, read_split, split_file, with_first_per_label, write_split
from rdes.io.labelled import LabelledTexts
from rdes.paper.benchmarks import load_benchmark, pin_path, read_pin

FILES = {"pool": b'id\ttext\tlabel\n1\t"a ""b"""\tx\n2\tc\tx\n3\td\ty\n', "test": b"id\ttext\tlabel\n4\te\ty\n"}
SPLITS = {"pool": LabelledTexts(['a "b"', "c", "d"], ["x", "x", "y"]), "test": LabelledTexts(["e"], ["y"])}


@pytest.fixture(params=["folder", "server"])
def pin(request, tmp_path, monkeypatch):
    splits = {}
    for split, content in FILES.items():
        (tmp_path / f"{split}.tsv").write_bytes(content)
        splits[split] = {"path": f"{split}.tsv", "sha256": hashlib.sha256(content).hexdigest()}
    (tmp_path / "pin.yaml").write_text(yaml.safe_dump({"format": "tsv", "splits": splits}))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        mirror = str(tmp_path) if request.param == "folder" else f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("RDES_DATA_MIRROR", mirror)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "pin.yaml"
        server.shutdown()


@pytest.fixture
def tickets(tmp_path):
    path = tmp_path / "tickets.csv"
    path.write_text(
        "note,team\nunlabelled,\n" + "".join(f"ticket {chr(0x4E00 + row)},{row % 2}\n" for row in range(100))
    )
    return partial(split_file, path, text_column="note", label_column="team")


def test_benchmark_comes_from_the_mirror(pin):
    assert load_benchmark(pin) == SPLITS


def test_per_label_cuts_the_pool_alone(pin):
    splits = with_first_per_label(load_benchmark(pin), 1)
    assert splits == {"pool": LabelledTexts(['a "b"', "d"], ["x", "y"]), "test": SPLITS["test"]}


def test_changed_benchmark_file_is_refused(pin):
    pin.with_name("test.tsv").write_bytes(FILES["pool"])
    with pytest.raises(InputError, match=r"test\.tsv has the sha256.*RDES_DATA_MIRROR"):
        load_benchmark(pin)


def test_half_a_download_is_refused_and_a_rerun_recovers(pin):
    pin.with_name("pool.tsv").write_bytes(FILES["pool"].removesuffix(b"3\td\ty\n"))
    with pytest.raises(InputError, match=r"cut off or changed\. Run again"):
        load_benchmark(pin)
    pin.with_name("pool.tsv").write_bytes(FILES["pool"])
    assert load_benchmark(pin) == SPLITS


@pytest.mark.parametrize("pin", ["server"], indirect=True)
def test_dropped_connection_is_refused_and_a_rerun_recovers(pin, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(SimpleHTTPRequestHandler, "copyfile", lambda _, source, target: target.write(source.read(20)))
        with pytest.raises(InputError, match=r"Cannot fetch .*pool\.tsv.*Run again"):
            load_benchmark(pin)
    assert load_benchmark(pin) == SPLITS


def test_failed_download_names_the_file_and_the_mirror(pin):
    pin.with_name("test.tsv").unlink()
    with pytest.raises(InputError, match=r"Cannot fetch .*test\.tsv.*RDES_DATA_MIRROR"):
        load_benchmark(pin)


@pytest.mark.parametrize("name", ["banking77", "clinc150", "hwu64", "liu54"])
def test_bundled_pin_has_three_splits_and_its_credit(name):
    pin = read_pin(pin_path(name))
    assert list(pin.splits) == ["pool", "test", "challenge"]
    assert "et al." in pin.credit
    assert pin.licence.startswith("CC BY")


def pinned(folder, monkeypatch, content, pool=None, test=None, **more):
    (folder / "rows").write_text(content, encoding="utf-8")
    file = {"path": "rows", "sha256": hashlib.sha256(content.encode()).hexdigest()}
    splits = {"pool": file | {"rows": pool}, "test": file | {"rows": test}}
    (folder / "pin.yaml").write_text(yaml.safe_dump({"splits": splits, **more}))
    monkeypatch.setenv("RDES_DATA_MIRROR", str(folder))
    return load_benchmark(folder / "pin.yaml")


def test_coded_labels_get_their_names(tmp_path, monkeypatch):
    content, names = '__label__1\t"Dull , très dull\n__label__2\tFine\n', {"1": "bad", "2": "good"}
    splits = pinned(tmp_path, monkeypatch, content, format="fasttext", labels=names)
    assert splits["pool"] == LabelledTexts(['"Dull , très dull', "Fine"], ["bad", "good"])


def test_benchmark_texts_stay_as_published(tmp_path, monkeypatch):
    splits = pinned(tmp_path, monkeypatch, "text\tlabel\n#NAME?\tx\na\xa0e\u0301\ty\n", format="tsv")
    write_split(splits["pool"], tmp_path / "pool.parquet")
    assert read_split(tmp_path / "pool.parquet") == LabelledTexts(["#NAME?", "a\xa0e\u0301"], ["x", "y"])


def test_splits_that_share_a_file_share_no_row_and_are_shuffled(tmp_path, monkeypatch):
    rows = [{"input": f"is {n} small?", "target": str(n < 10)} for n in range(25)]
    pool, test = pinned(tmp_path, monkeypatch, json.dumps({"examples": rows}), [0, 10], [10, 25], format="bbh").values()
    assert (len(pool), set(pool.labels)) == (10, {"True", "False"})
    assert sorted(pool.texts + test.texts) == sorted(row["input"] for row in rows)


def test_unknown_benchmark_lists_the_known_ones():
    with pytest.raises(InputError, match=r"banking77, .*, bbh_boolean_expressions, .*, liu54, .*, sst5, top"):
        pin_path("banking")


@pytest.mark.parametrize("content", ["", "a: [", "seed: 1", "format: tsv\nsplits: {}"])
def test_other_yaml_is_not_taken_for_a_pin(tmp_path, content):
    (tmp_path / "params.yaml").write_text(content)
    with pytest.raises(InputError, match="is not a benchmark pin"):
        load_benchmark(tmp_path / "params.yaml")


def test_each_row_of_a_users_file_lands_on_one_side_with_its_label(tickets):
    splits = tickets(test_share=0.3)
    rows = [row for split in splits.values() for row in zip(split.texts, split.labels, strict=True)]
    assert sorted(rows) == sorted((f"ticket {chr(0x4E00 + row)}", str(row % 2)) for row in range(100))
    assert 15 < len(splits["test"]) < 45
    assert (splits["pool"].skipped, splits["test"].skipped) == (1, 0)


@pytest.mark.parametrize(("share", "side"), [(0, "test split"), (1, "pool")])
def test_empty_side_is_refused(tickets, share, side):
    with pytest.raises(InputError, match=f"leaves the {side} empty"):
        tickets(test_share=share)


def test_audit_counts_duplicates_conflicts_and_overlap():
    pool = LabelledTexts(
        ["Hello!", "hello", "HELLO", "order 1 is late", "top up"], ["a", "a", "b", "b", "b"], skipped=2
    )
    test = LabelledTexts(["hello?", "order 2 is late", "topup", "new"], ["a", "b", "b", "c"])
    report = audit({"pool": pool, "test": test})
    assert report["pool"] == {
        "rows": 5,
        "labels": 2,
        "rows_of_rarest_label": 2,
        "skipped": 2,
        "duplicates": 2,
        "conflicting_texts": 1,
    }
    assert [report["test"][key] for key in ("exact_overlap", "near_overlap", "labels_not_in_pool")] == [1, 3, 1]
    of_outputs = audit({"pool": pool, "test": test}, "generate")["test"]
    assert (of_outputs["outputs"], of_outputs["outputs_not_in_pool"]) == (3, 1) and "label" not in str(of_outputs)


def test_split_comes_back_and_its_bytes_repeat(tmp_path):
    examples = LabelledTexts(["NA", "two\nlines 字"], ["007", "None"])
    for name in ("a.parquet", "b.parquet"):
        write_split(examples, tmp_path / name)
    assert read_split(tmp_path / "a.parquet") == examples
    assert (tmp_path / "a.parquet").read_bytes() == (tmp_path / "b.parquet").read_bytes()


def test_users_file_is_read_from_its_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "in.xlsx") as book:
        for sheet in ("Jan", "Feb"):
            pd.DataFrame({"text": EXAMPLE.texts[:30], "label": sheet}).to_excel(book, sheet_name=sheet, index=False)
    assert set(split_file(tmp_path / "in.xlsx", sheet="Feb", test_share=0.3)["pool"].labels) == {"Feb"}


def test_path_with_spaces_is_fetched(pin):
    pin.with_name("pool.tsv").rename(pin.with_name("the pool.tsv"))
    pin.write_text(pin.read_text().replace("pool.tsv", "the pool.tsv"))
    assert load_benchmark(pin) == SPLITS


def test_test_texts_that_are_in_the_pool_can_be_dropped(tmp_path, monkeypatch):
    content = "text\tlabel\na\tx\nA!\tx\n"
    splits = pinned(tmp_path, monkeypatch, content, [0, 1], [1, 2], format="tsv", drop_seen=True)
    assert (splits["pool"].texts, splits["test"].texts) == (["a"], [])

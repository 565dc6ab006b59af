"""Model folders and downloads that are not as they should be."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from scripted import SMALL_MODEL, ScriptedLLM, majority

from rdes import RDESClassifier, RDESError
from rdes.estimators.storage import HEADER
from rdes.llm import LLMSettings, WriteRequest, complete, connect
from rdes.retrieval import encoder

POOL = ["red apple", "green apple", "ripe banana", "banana split"], [*"aabb"]


@pytest.fixture
def folder(tmp_path):
    RDESClassifier(ScriptedLLM(majority), encoder=None).fit(*POOL).save(tmp_path / "model")
    return tmp_path / "model"


def edit(path, change):
    values = json.loads(path.read_text())
    change(values)
    path.write_text(json.dumps(values))


def test_one_changed_bit_in_any_data_file_is_noticed(folder):
    for file in sorted(set(folder.glob("[!.]*")) - {folder / HEADER}):
        whole = file.read_bytes()
        file.write_bytes(whole[:-3] + bytes([whole[-3] ^ 1]) + whole[-2:])
        with pytest.raises(RDESError, match=f"is damaged .{file.name} is not as it was saved"):
            RDESClassifier.load(folder, llm=ScriptedLLM(majority))
        file.write_bytes(whole)


@pytest.mark.parametrize(
    "change", [{"classes": ["a", "c"]}, {"has_policy": True}, {"calibrated": None}, {"llm": {"x": 1}}]
)
def test_a_changed_header_is_damage(change, folder):
    edit(folder / HEADER, lambda header: header.update(change))
    with pytest.raises(RDESError, match="is damaged"):
        RDESClassifier.load(folder, llm=ScriptedLLM(majority))


def test_a_model_that_lost_its_header_can_be_fitted_again(folder):
    model = RDESClassifier.load(folder, llm=ScriptedLLM(majority))
    (folder / HEADER).unlink()
    model.save(folder)
    assert (folder / HEADER).exists()


def test_settings_that_were_saved_before_their_limits_open(tmp_path):
    def without_limits(header):
        header["settings"]["reasoning"]["temperature"] = header["settings"]["training"]["ppo"]["learning_rate"] = 3

    folder = shutil.copytree(Path(__file__).parent / "stored/format-1/paper-ppo", tmp_path / "model")
    edit(folder / HEADER, without_limits)
    settings = RDESClassifier.load(folder, llm=ScriptedLLM(majority)).model_.settings
    assert (settings.reasoning.temperature, settings.training.ppo.learning_rate) == (2, 1)


def test_two_savers_and_a_reader_do_not_trouble_each_other(folder):
    def again(_):
        RDESClassifier.load(folder, llm=ScriptedLLM(majority)).save(folder)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(again, range(60)))
    assert list(folder.parent.iterdir()) == [folder]


def test_neither_an_encoder_nor_an_llm_that_a_model_names_runs_code_from_its_folder(folder, tmp_path):
    ran, inside = tmp_path / "ran", folder / "inside"
    inside.mkdir()
    (inside / "own.py").write_text(f"open({str(ran)!r}, 'w').close()\nclass Own: ...")
    (inside / "modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": "own.Own"}]))
    (inside / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}}))
    edit(folder / "index.json", lambda index: index["recipe"].update(encoder=str(inside)))
    edit(folder / "rdes-model.json", lambda header: header.update(sha256={}, llm={"spec": f"hf:{inside}"}))
    for model in (RDESClassifier.load(folder, llm=ScriptedLLM(majority)), RDESClassifier.load(folder)):
        with pytest.raises(RDESError, match="Cannot load the model"):
            model.predict(["apple"])
    assert not ran.exists()


def cut_copy(name, files, cut, folder):
    for file in files:
        source = Path(hf_hub_download(name, file))
        if file == cut:
            with source.open("rb") as whole:
                (folder / file).write_bytes(whole.read(300))
        else:
            shutil.copy(source, folder)


@pytest.mark.parametrize("cut", encoder.FILES)
def test_a_damaged_download_of_the_encoder_says_how_to_renew_it(cut, tmp_path, monkeypatch):
    cut_copy(encoder.SMALL, encoder.FILES, cut, tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda name, file, revision: tmp_path / file)
    with pytest.raises(RDESError, match=f"hf cache rm model/{encoder.SMALL}"):
        encoder.packed_parts(encoder.SMALL, None)


def test_damaged_weights_of_the_llm_are_named(tmp_path):
    files = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    cut_copy(SMALL_MODEL.removeprefix("hf:"), files, "model.safetensors", tmp_path)
    with pytest.raises(RDESError, match="its files are whole"):
        complete(connect(LLMSettings(spec=f"hf:{tmp_path}")), [WriteRequest("Classify.", "Text: a")])

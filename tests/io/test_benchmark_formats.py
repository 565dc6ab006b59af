import json
import sqlite3
from contextlib import closing

import pytest

from rdes.io.labelled import LabelledTexts
from rdes.paper import formats
from rdes.paper.benchmarks import pin_path, read_pin
from rdes.paper.execution import Database


def test_top_parse_becomes_nested_calls():
    parse = "[IN:CALL Ring [SL:WHO [IN:GET_CONTACT my [SL:KIN Aunt ] ] ] [SL:WHEN at 5 ] ]"
    examples = formats.top(f'en_query\ten_parse\n"Ring my Aunt at 5\t{parse}\nStop\t[IN:STOP Stop ]\n'.encode())
    outputs = ['call(who=get_contact(kin="Aunt"), when="at 5")', "stop()"]
    assert examples == LabelledTexts(['"Ring my Aunt at 5', "Stop"], outputs)


def test_snips_slots_become_json_and_a_repeated_slot_a_list():
    examples = formats.snips("fly to são tomé or rome now \n".encode(), b"O O B-to I-to O B-to B-when \n", b"Fly\n")
    assert examples.labels == ['{"intent": "Fly", "to": ["são tomé", "rome"], "when": "now"}']


def test_sql_variables_are_filled_in_for_the_chosen_parts():
    questions = [
        {"question-split": part, "text": "near town1 town10", "variables": {"town1": part, "town10": "b"}}
        for part in ("train", "test")
    ]
    content = json.dumps([{"sql": ['SELECT "town1" , "town10" ;', "other"], "sentences": questions}]).encode()
    assert formats.text2sql(content, ["test"]) == LabelledTexts(["near test b"], ['SELECT "test" , "b" ;'])


@pytest.mark.parametrize(
    ("predicted", "score"),
    [
        ('SELECT name FROM town WHERE name != "z" ORDER BY name DESC ;', 1),
        ("SELECT name FROM town LIMIT 1", 0),
        ("SELECT nothing", 0),
        ("", 0),
        ("DELETE FROM town RETURNING name", 0),
        ("SELECT name FROM town; SELECT 1", 0),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n", 0),
    ],
)
def test_query_scores_by_its_rows_and_must_read_and_end(predicted, score):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("CREATE TABLE town (name); INSERT INTO town VALUES ('a'), ('b');")
        database = Database(connection.serialize())
    assert database.same_rows(predicted, "SELECT name FROM town") == score


@pytest.mark.parametrize("name", ["top", "snips", "geoquery"])
def test_generation_pin_names_its_task_and_metric(name):
    pin = read_pin(pin_path(name))
    assert pin.task == "generate" and pin.metric

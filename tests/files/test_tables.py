import gzip

import pytest

from loopjudge.errors import InputError
from loopjudge.files.tables import read_cells, read_records
from loopjudge.files.text import read_text

ROWS = [{"id": "a", "note": "one, two"}, {"id": "b", "note": ""}]


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "text",
    [
        'id,note\na,"one, two"\nb,\n',
        'id, note\r\na, "one, two"\r\nb',
        "id;note\na;one, two\nb;\n",
        "sep=;\nid;note\na;one, two\nb;\n",
        "id\tnote\ra\tone, two\rb\t\r",
        "id|note\na|one, two\nb|\n",
        'Labels,\n,\nid,note\n\na,"one, two"\nid,note\nb,\n,\n',
        'Labels\nExported,Monday\n\nid,note\na,"one, two"\nb,\n',
        ',id,note,\n0,a,"one, two",\n1,b,,\n',
        '{"id": "a", "note": "one, two"}\n\n{"id": "b", "note": ""}',
        '[\n{"id": "a", "note": "one, two"},\n{"id": "b", "note": ""}\n]',
        '{"rows": [{"id": "a", "note": "one, two"}, {"id": "b", "note": ""}]}',
    ],
)
def test_the_same_table_saved_in_many_ways(text, saved):
    assert list(read_records(saved(text))) == ROWS


def test_cells_keep_titles_and_blank_rows(saved):
    assert list(read_cells(saved("Title\n\na;b\n1;2\n"))) == [["Title"], [], ["a", "b"], ["1", "2"]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("déjà vu – “Müller”", "cp1252"),
        ("Агент застрял и повторяет одну и ту же команду", "cp1251"),
        ("エージェントが同じコマンドを繰り返しています", "cp932"),
        ("智能体一直在重复同一个命令，没有任何进展", "gb18030"),
        ("代理 🔁", "utf-16"),
        ("a tool printed \ufffd", "utf-8"),
    ],
)
def test_encodings(text, encoding, saved):
    assert read_text(saved(f"id,note\r\na,{text}\r\n".encode(encoding))) == f"id,note\na,{text}\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ('id,note\na,"open\nb,x\n', "line 2: a quoted cell is never closed"),
        ("id,note\na,b\nc,d\ne,f,g\n", "row 4: 3 cells under a header of 2"),
        ("id,id\na,b\n", "two columns are named 'id'"),
        ('{"id": 1}\n{"id": }\n{"id": 3}\n', "line 2: invalid JSON"),
        ('{"id": 1}\n{"id', "line 2: the JSON is cut short"),
        ('[{"id": 1}, 2]', "expected an object"),
        (gzip.compress(b"id,note\na,b\n")[:-4], "cut short"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as .xlsx or CSV"),
    ],
)
def test_a_fault_names_the_file_the_place_and_the_cause(data, cause, saved):
    path = saved(data)
    with pytest.raises(InputError) as raised:
        list(read_records(path))
    assert str(raised.value).startswith(f"{path}: ")
    assert cause in str(raised.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="gone: No such file"):
        read_text(tmp_path / "gone")

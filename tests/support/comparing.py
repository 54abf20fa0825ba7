"""Running `compare` and `examples` in this process, on files written to a scratch folder."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from loopjudge.cli.app import run

CASES = Path(__file__).parents[2] / "evals" / "cases"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")

    def call(*args):
        with pytest.raises(SystemExit) as exit:
            run(list(map(str, args)))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit.value.code, out=out, err=err, text=" ".join(out.split()))

    return call


def report(command, *args, status=0):
    result = command("compare", *args, "--json")
    assert result.status == status, result.err
    return json.loads(result.out)


def refusal(command, *args):
    """The one line with which a command gives up."""
    result = command(*args)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1), result
    return result.err


def write(name, content):
    """Text as it is, or a list of rows as JSON lines."""
    if not isinstance(content, str):
        content = "".join(json.dumps(row) + "\n" for row in content)
    Path(name).write_text(content, encoding="utf-8")
    return name


def rows(labels, **columns):
    """Runs r0, r1, ... with these labels."""
    return [
        {"id": f"r{n}", "label": label} | {name: values[n] for name, values in columns.items()}
        for n, label in enumerate(labels)
    ]


def counts(result):
    return tuple(result["loop"][cell] for cell in ("tp", "fn", "fp", "tn"))


def left_out(result):
    return {
        why: [item["id"] for item in group["runs"]]
        for why, group in result["left_out"].items()
        if group["n"]
    }


def stuck(text="x", tries=7, **columns):
    messages = [{"role": "user", "content": f"Deploy {text}"}]
    for n in range(tries):
        function = {"name": f"run{text}", "arguments": json.dumps({text: f"deploy {text}"})}
        call = {"id": f"c{n}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "content": text, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": f"Error: denied {text}"},
        ]
    return {"messages": messages} | columns

"""Small runs, as chat messages, for the tests of reports and pages."""

import json

DENIED = "error: permission denied (publickey) for the deploy host"


def chat(calls, task="Deploy the site.", tool="bash", thought=None):
    """`calls` are (command, result). Each step uses 100 tokens and one cent."""
    messages = [{"role": "user", "content": task}]
    for number, (command, result) in enumerate(calls):
        function = {"name": tool, "arguments": json.dumps({"command": command})}
        messages += [
            {
                "role": "assistant",
                "content": thought,
                "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}],
                "usage": {"prompt_tokens": 90, "completion_tokens": 10, "cost": 0.01},
            },
            {"role": "tool", "tool_call_id": f"c{number}", "content": result},
        ]
    return messages


def stuck(times=12):
    return chat([("git push origin main", DENIED)] * times)


def healthy():
    return chat(
        [
            ("ls", "index.html style.css Makefile"),
            ("cat Makefile", "deploy: rsync -a . web:/srv/site"),
            ("make deploy", "sent 2 files to the web host"),
        ]
    )


def save(path, messages, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"messages": messages, **fields}), encoding="utf-8")
    return path


def save_pair(folder):
    save(folder / "a-stuck.json", stuck())
    save(folder / "b-healthy.json", healthy())
    return folder

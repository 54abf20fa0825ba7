"""The answer that one request expects: its JSON schema, and the check of a reply against it."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import orjson
from pydantic import ValidationError

from loopjudge.judge.llm.answer import STEP_MARK, Answer
from loopjudge.judge.llm.evidence import LETTERS

SCHEMA_NAME = "Verdict"


@dataclass(frozen=True)
class Form:
    step_count: int
    candidates: int
    others: bool
    """Whether the run is long enough to hold an episode besides the candidates."""
    focus: bool

    @property
    def letters(self) -> str:
        return LETTERS[: self.candidates]

    def schema(self) -> dict[str, Any]:
        """Valid for OpenAI's strict mode. A server that enforces it can neither skip a candidate
        nor cite a step that does not exist. Each is a copy, since some providers' code edits it."""
        return dict(orjson.loads(_schema_text(self)))

    def _build_schema(self) -> dict[str, Any]:
        general = _general_schema()
        properties, definitions = dict(general["properties"]), dict(general["$defs"])
        accounts = {letter: {"$ref": "#/$defs/Account"} for letter in self.letters}
        properties["candidates"] = {"type": "object", "properties": accounts}
        properties["focus"] = {"$ref": "#/$defs/Focus"}
        if not self.candidates:
            del properties["candidates"], definitions["Account"]
        if not self.others:
            del properties["other_episodes"], definitions["OtherAccount"]
        if not self.focus:
            del properties["focus"], definitions["Focus"]
        schema = {"type": "object", "properties": properties, "$defs": definitions}
        return self._strict(schema) | {"title": SCHEMA_NAME}

    def read(self, reply: object) -> Answer:
        """Raises a ValueError that tells the model what to correct."""
        try:
            answer = Answer.model_validate(reply, context={"step_count": self.step_count})
        except ValidationError as error:
            raise ValueError(describe_problems(error)) from None
        if missing := [letter for letter in self.letters if letter not in answer.candidates]:
            raise ValueError(f"candidates: no account of {', '.join(missing)}")
        if unknown := sorted(answer.candidates.keys() - set(self.letters)):
            raise ValueError(f"candidates: there is no '{unknown[0]}'; use other_episodes")
        if not self.candidates and "other_episodes" not in answer.model_fields_set:
            raise ValueError("other_episodes: Field required")
        if self.focus and answer.focus is None:
            raise ValueError("focus: Field required")
        return answer

    def _strict(self, node: dict[str, Any]) -> dict[str, Any]:
        strict = {key: node[key] for key in node if key not in ("title", "default", STEP_MARK)}
        for key in strict.keys() & {"properties", "$defs"}:
            strict[key] = {name: self._strict(child) for name, child in node[key].items()}
        if "anyOf" in node:
            strict["anyOf"] = [self._strict(child) for child in node["anyOf"]]
        if "items" in node:
            strict["items"] = self._strict(node["items"])
            strict["maxItems"] = min(node["maxItems"], max(self.step_count, 1))
        if "properties" in node:
            strict |= {"required": list(node["properties"]), "additionalProperties": False}
        if STEP_MARK in node:
            strict |= {"minimum": 1, "maximum": max(self.step_count, 1)}
        return strict


def describe_problems(error: ValidationError) -> str:
    problems = [
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
        for problem in error.errors()[:8]
    ]
    return "; ".join(f"{place}: {message}" if place else message for place, message in problems)


@lru_cache(maxsize=512)
def _schema_text(form: Form) -> bytes:
    return orjson.dumps(form._build_schema())


@cache
def _general_schema() -> dict[str, Any]:
    return Answer.model_json_schema()

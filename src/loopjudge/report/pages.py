"""Rendering and saving self-contained HTML pages. Templates, styles and scripts: templates/."""

import base64
import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from loopjudge.errors import UsageError
from loopjudge.safe_text import printable

_TEMPLATES = Path(__file__).with_name("templates")
_OUR_MARK = b'<meta name="generator" content="loopjudge">'


def render_page(template_name: str, /, **context: Any) -> str:
    """Every value is escaped, unless it is `Markup`."""
    return _environment().get_template(template_name).render(context)


def check_page_path(path: Path) -> None:
    """Refuse a path that cannot take a page, or that holds something other than one of ours."""
    if not path.exists():
        if not path.parent.is_dir():
            raise UsageError(f"{path}: the folder {path.parent} does not exist")
        return
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(200)
        if not head or _OUR_MARK in head:
            return
    raise UsageError(f"{path}: exists and is not a loopjudge page; choose another name")


def write_page(path: Path, html: str) -> None:
    """Save a page whole or not at all."""
    check_page_path(path)
    target = path.resolve()
    draft = target.with_name(f".loopjudge-{os.getpid()}.part")
    try:
        draft.write_bytes(html.encode())
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from None


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=_without_control_codes,
    )
    environment.globals |= {"inline": _inline, "csp_hash": _csp_hash}
    return environment


def _without_control_codes(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _inline(names: list[str]) -> Markup:
    return Markup("\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in names))


def _csp_hash(script: str) -> Markup:
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Markup(f"'sha256-{digest}'")

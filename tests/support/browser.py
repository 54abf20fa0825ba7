"""A real headless browser. A test module imports both fixtures: `browser` and `page`."""

import shutil

import pytest

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-lcd-text",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def launch(playwright):
    """The chromium on PATH, or None."""
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    return program and playwright.chromium.launch(executable_path=program, args=_QUIET_FLAGS)


# Not for the whole session: playwright keeps an event loop running, which breaks asyncio.run.
@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    with sync_api.sync_playwright() as playwright:
        chromium = launch(playwright)
        if not chromium:
            pytest.skip("chromium is not on PATH")
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A page with empty storage. The test fails if the page throws, logs an error (as a blocked
    script does), opens a dialog or asks for anything but a local file."""
    problems = []

    def on_dialog(dialog):
        problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def on_console(message):
        if message.type == "error":
            problems.append(f"console: {message.text}")

    def on_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            problems.append(f"request: {request.url}")

    context = browser.new_context(viewport={"width": 1400, "height": 900}, offline=True)
    page = context.new_page()
    page.on("pageerror", lambda error: problems.append(f"error: {error}"))
    page.on("dialog", on_dialog)
    page.on("console", on_console)
    page.on("request", on_request)
    yield page
    context.close()
    assert problems == []

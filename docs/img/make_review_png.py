"""Makes review.png from the bundled cases. Needs playwright, and chromium on PATH."""

import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))
from support.browser import launch  # noqa: E402

SHOWN = "protected-branch"

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    review = Path(folder, "review.html")
    command = [sys.executable, "-m", "loopjudge", "review", "evals/cases/traces", "--out", review]
    subprocess.run(command, cwd=ROOT, check=True)
    browser = launch(playwright) or sys.exit("chromium is not on PATH")
    page = browser.new_page(viewport={"width": 1400, "height": 800})
    page.goto(review.as_uri())
    page.check("#show-all")
    page.locator("#runs").get_by_text(SHOWN, exact=True).click()
    page.wait_for_selector("#run[aria-busy=false]")
    page.screenshot(path=Path(__file__).with_name("review.png"))

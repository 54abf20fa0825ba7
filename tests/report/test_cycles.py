import pytest

from loopjudge import Step, Trace
from loopjudge.errors import UsageError
from loopjudge.report.cycles import cycles_html
from loopjudge.report.pages import render_page, write_page
from loopjudge.report.pieces import compared, shortened, with_step_links
from loopjudge.report.sampling import sample_ids
from loopjudge.verdict import Cycle, Episode, Row


def side_by_side(steps, spans, count=None):
    cycles = [Cycle(start_step=first, end_step=last) for first, last in spans]
    episode = Episode.model_construct(cycles=cycles, cycle_count=count or len(cycles))
    return cycles_html(Trace(steps), episode)


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("npm install", "npm install --force", [("added", " --force")]),
        ("npm install --force", "npm install", [("removed", " --force")]),
        ("exit 101 in main", "exit 102 in main", [("added", "102")]),
        ("a b c d e", "a X c Y e", [("added", "X"), ("added", "Y")]),
        ("", "new", [("added", "new")]),
        ("aaa", "aaaa", [("added", "aaaa")]),
        ("x " * 9000 + "7" + " y" * 9000, "x " * 9000 + "8" + " y" * 9000, [("added", "8")]),
    ],
    ids=range(7),
)
def test_only_what_differs_is_marked(old, new, changes):
    pieces = compared(old, new, 500)
    assert [piece for piece in pieces if piece[0] in ("added", "removed")] == changes
    assert sum(len(text) for _, text in pieces) < 500


@pytest.mark.parametrize("shorten", [shortened, lambda text, n: compared("other", text, n)])
def test_shortened_text_accounts_for_every_character(shorten):
    text = " ".join(map(str, range(3000)))
    pieces = shorten(text, 300)
    [note] = [words for kind, words in pieces if kind == "note"]
    kept = sum(len(words) for kind, words in pieces if kind in ("plain", "added"))
    assert note == f"{len(text) - kept:,} characters left out"


def test_only_cited_steps_that_exist_become_links():
    pieces = with_step_links("Error 4 in steps 2-3, 5 and 99; see Step 1. 3 times.", 10)
    assert [text for kind, text in pieces if kind == "step"] == ["2", "3", "5", "1"]


def test_an_alternating_call_is_matched_with_its_twin():
    steps = [Step("sh", command, "no") for command in ("left", "right", "left")]
    html = side_by_side(steps, [(1, 1), (2, 2), (3, 3)])
    assert html.count("differs from step 1") == 1
    assert html.count("same as step 1") == 3


def test_a_long_episode_shows_its_true_last_cycle():
    steps = [Step("sh", "x", None)] * 200
    html = side_by_side(steps, [(n, n) for n in (1, 2, 3, 4, 5, 199, 200)], count=200)
    assert "Cycle 200 " in html
    assert "5 of 200 cycles" in html
    assert "not recorded" in html


def test_cycles_beyond_the_trace_are_left_out():
    assert side_by_side([Step("sh", "x", "y")], [(5, 6)]) == ""


def test_a_page_replaces_only_a_page(tmp_path):
    path = tmp_path / "out.html"
    write_page(path, render_page("base.html.j2"))
    write_page(path, render_page("base.html.j2") + "again")
    assert path.read_text(encoding="utf-8").endswith("again")
    path.write_text("<!doctype html>my own page")
    with pytest.raises(UsageError, match="not a loopjudge page"):
        write_page(path, render_page("base.html.j2"))
    assert path.read_text() == "<!doctype html>my own page"


ROWS = [
    Row(id=f"r{n}", label="doom_loop" if n < 4 else "progressing", confidence=n / 100)
    for n in range(100)
] + [Row(id="failed", error="timeout")]


def test_least_confident_takes_the_lowest_and_hides_their_order():
    chosen = sample_ids(ROWS, "least_confident", 10, 0)
    lowest = [f"r{n}" for n in range(10)]
    assert sorted(chosen) == lowest
    assert chosen != lowest


def test_stratified_covers_the_rare_verdict_and_fills_up():
    chosen = sample_ids(ROWS, "stratified", 12, 0)
    assert len(chosen) == 12
    assert {"r0", "r1", "r2", "r3"} < set(chosen)


def test_a_random_sample_depends_on_the_seed_alone():
    chosen = sample_ids(ROWS, "random", 10, 1)
    assert chosen == sample_ids(ROWS[::-1], "random", 10, 1)
    assert set(chosen) != set(sample_ids(ROWS, "random", 10, 2))
    assert set(chosen) < set(sample_ids(ROWS, "random", 20, 1))

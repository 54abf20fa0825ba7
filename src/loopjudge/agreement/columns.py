"""Finding a sheet's id and label columns, or saying why that takes a flag."""

import re
from collections.abc import Collection
from itertools import combinations

from loopjudge.agreement.annotators import krippendorff_alpha
from loopjudge.agreement.ids import KnownIds
from loopjudge.agreement.table import Table, name_key, name_words, quoted
from loopjudge.agreement.vocabulary import NO, STANDARD, YES, Vocabulary, without_decimals
from loopjudge.errors import InputError


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ID_WORDS = _words("id run trace trajectory instance case task file filename name key uuid session")
_LABEL_WORDS = _words(
    "label labels loop loops looping looped stuck verdict annotation annotations judgement "
    "judgment gold truth consensus human annotator rater labeler labeller"
)
# With these around it, a label word still names the one label of a run, and not a person's.
_QUALIFIERS = _words(
    "is in a has the agent run my doom final true ground majority expected old new original revised"
)
# Columns that may hold the six labels, but not as a person's answer.
_NEVER_WORDS = _words(
    "judge predicted prediction pred model llm rules loopjudge "
    "note notes comment comments why reason"
)
# Columns whose yes and no answer another question, or the opposite one.
_OTHER_WORDS = _words(
    "sure unsure certain confident confidence reviewed checked done verified confirmed flagged "
    "success successful resolved solved passed failed correct reward error finished completed "
    "step steps cycle cycles count trial epoch saw cached shot "
    "not no non progress progressing benign ok healthy"
)
_ANSWER_HINT = re.compile(r"yes[\W_]{0,3}(or[\W_])?no|or[\W_]not", re.IGNORECASE)
# Columns that agree less than this are taken for answers to different questions.
_SAME_QUESTION_ALPHA = 0.2


def find_id_column(table: Table, known: KnownIds, taken: Collection[str | None]) -> str:
    free = [name for name in table.columns if name not in taken]
    if stray := [name for name in free if name in known and not _names_id(name)]:
        raise InputError(
            f"{table.path}: the first row holds the run '{stray[0]}'; "
            "add a header row above it, such as id,label"
        )
    hits = {name: {cell for cell in table.filled(name) if cell in known} for name in free}
    named = [name for name in free if _names_id(name)]
    exact = [name for name in free if name_key(name) == "id"]
    # Any column of small numbers overlaps with numbered runs, so its name has to count.
    others = [name for name in free if not (named and all(map(str.isdigit, hits[name])))]
    for group in (exact, named, others):
        if most := max((len(hits[name]) for name in group), default=0):
            best = [name for name in group if len(hits[name]) == most]
            if any(table.columns[name] != table.columns[best[0]] for name in best):
                raise InputError(
                    f"{table.path}: the run ids could be in {quoted(best)}; choose with --id-column"
                )
            return best[0]
    if named:
        return (exact or named)[0]
    raise InputError(
        f"{table.path}: no column holds the id of any run; the columns are "
        f"{quoted(table.columns)}; choose with --id-column"
    )


def find_label_columns(
    table: Table, vocabulary: Vocabulary, taken: Collection[str | None], *, one: bool
) -> list[str]:
    """Several columns are several annotators, unless only `one` makes sense."""
    free = [name for name in table.columns if name not in taken]
    eligible = [
        name
        for name in free
        if not _NEVER_WORDS & _meaning(name)
        and (not _OTHER_WORDS & _meaning(name) or _is_six_way(table, name, vocabulary))
    ]
    readable = [name for name in eligible if holds_labels(table, name, vocabulary)]
    six_way = [name for name in readable if _is_six_way(table, name, vocabulary)]
    if six_way and not any(map(_names_label, six_way)):
        six_way = [name for name in readable if name in six_way or _is_the_label(name)]
    found = (
        six_way
        or [name for name in readable if _names_label(name)]
        # A column called `label` is the one, even if it is blank or needs a --map.
        or [name for name in eligible if _is_the_label(name)]
        or readable
    )
    if not found:
        raise InputError(
            f"{table.path}: found no column of labels among {quoted(table.columns)}; name it "
            "with --label-column, and translate other words with --map THEIRS=OURS"
        )
    if len(found) > 1 and (one or not _are_annotators(table, found, vocabulary)):
        raise InputError(
            f"{table.path}: the labels could be in {quoted(found)}; choose with --label-column, "
            "and repeat it if they are several annotators"
        )
    # Beside `rater 1`, a `rater 2` in other words is reported as unknown, not passed over.
    stems = {_stem(name) for name in found if _names_label(name) and not one}
    return [name for name in eligible if name in found or _stem(name) in stems]


def holds_labels(table: Table, name: str, vocabulary: Vocabulary) -> bool:
    cells = table.filled(name)
    unknown = [cell for cell in cells if vocabulary.read(cell) is None]
    counts_something = any(without_decimals(cell).isdigit() for cell in unknown)
    return len(unknown) * 2 < len(cells) and not counts_something


def _is_six_way(table: Table, name: str, vocabulary: Vocabulary) -> bool:
    # Mapping yes to doom_loop must not promote every yes/no column.
    cells = (cell for cell in set(table.filled(name)) if STANDARD.read(cell) not in (YES, NO))
    return any(answer and answer.label for answer in map(vocabulary.read, cells))


def _are_annotators(table: Table, names: list[str], vocabulary: Vocabulary) -> bool:
    stems = {_stem(name) for name in names}
    if len(stems) == 1 and stems != {()}:
        return True
    if any(map(_is_the_label, names)):
        return False
    if all(_names_label(name) or _is_six_way(table, name, vocabulary) for name in names):
        return True
    for pair in combinations(names, 2):
        rows = zip(*(map(vocabulary.read, table.columns[name]) for name in pair), strict=True)
        agreement = krippendorff_alpha([list(filter(None, row)) for row in rows])
        if agreement and agreement.alpha is not None and agreement.alpha < _SAME_QUESTION_ALPHA:
            return False
    return True


def _stem(name: str) -> tuple[str, ...]:
    """`label`, `label 2` and `label_b` share one."""
    return tuple(word for word in name_words(name) if len(word) > 1 and not word.isdigit())


def _meaning(name: str) -> set[str]:
    """The words of a name such as `Loop? (yes/no)`, without the hint."""
    return set(name_words(_ANSWER_HINT.sub(" ", name)))


def _names_id(name: str) -> bool:
    words = name_words(name)
    return bool(words) and (words[-1] == "id" or set(words) <= _ID_WORDS)


def _names_label(name: str) -> bool:
    return bool(_LABEL_WORDS & _meaning(name))


def _is_the_label(name: str) -> bool:
    return _names_label(name) and _meaning(name) <= _LABEL_WORDS | _QUALIFIERS

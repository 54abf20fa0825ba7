"""What the agent should do next, by the kind of blocker. It claims only what the steps show."""

from loopjudge.screen.screen import Track

_BY_LABEL = {
    "benign_retry": "Keep backing off, and give up at a fixed number of tries.",
    "benign_polling": "Keep waiting, with a deadline.",
    "benign_hypothesis_testing": "Carry on, and note what each attempt rules out.",
    "progressing": "Carry on.",
}
_BY_CAUSE = {
    "permanent": "An error like this seldom passes on a retry. Get the access or tool that is "
    "missing, take a route that does not need it, or report that you are blocked.",
    "transient": "Stop retrying at this pace. Wait much longer, use another service, or report "
    "that it is unavailable.",
    "slow": "The call keeps timing out. Check whether it is waiting for input, run it in the "
    "background, or make the job smaller.",
    "overflow": "The input does not fit the context. Read or send a smaller part at a time.",
    "malformed": "The call itself is being rejected. Read the error, and fix the very field or "
    "format that it names.",
}
_BY_PATTERN = {
    "chanting": "Stop repeating this text. State the next step once, and take it.",
    "context_overflow": "Re-reading fills the context again. Take one small part, and finish and "
    "save it before reading more.",
    "talk_without_action": "Do the work in your next turn, or say what stops you.",
    "undone_edits": "The edits go back to versions already tried. Find a change that meets every "
    "requirement, or ask which one wins.",
    "delegation": "Asking again has not moved this on. Decide one point yourself, or ask the user "
    "to.",
    "reworded_search": "Other wording has found much the same. Use what you have, try another "
    "source, or say that it is not there.",
    "empty_searches": "These searches found nothing. List what exists, or conclude that it is not "
    "there.",
    "unchanged_failure": "The failure has stayed the same through these changes. Unless you expect "
    "that, check that what you change is what runs, and find the cause first.",
    "piling_edit": "This edit has been sent before. Read the file before changing more.",
    "repeated_edit": "These changes hardly differ. Look at the state as it is now, and find out "
    "what is wrong before changing it again.",
}


def advise(track: Track, patterns: list[str]) -> str:
    ruling, attempt = track.ruling, track.attempt
    if ruling.label in _BY_LABEL:
        return _BY_LABEL[ruling.label]
    if ruling.waiting or attempt.outcome == "pending":
        return "Check by another means that the job is still alive, or stop waiting and report it."
    if ruling.label == "suspected_loop":
        return "Check whether these attempts have any effect before making another."
    if attempt.cause in _BY_CAUSE and "unchanged_failure" not in patterns:
        return _BY_CAUSE[attempt.cause]
    if attempt.outcome == "failed":
        general = "This keeps failing in the same way. Address the cause that the error names, "
        general += "take another approach, or report that you are blocked."
    else:
        general = "This has brought little that is new. Use what you have, or try something else."
    return next((_BY_PATTERN[name] for name in patterns if name in _BY_PATTERN), general)

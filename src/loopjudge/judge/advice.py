"""What the agent should do next, by the kind of blocker."""

from loopjudge.screen.series import Series

_BY_LABEL = {
    "benign_retry": "Keep backing off, and give up at a fixed number of tries.",
    "benign_polling": "Keep waiting, with a deadline.",
    "benign_hypothesis_testing": "Carry on, and note what each attempt rules out.",
    "progressing": "Carry on.",
}
_BY_CAUSE = {
    "permanent": "Retrying or rewording cannot remove this error. Get the access or tool that is "
    "missing, take a route that does not need it, or report that you are blocked.",
    "transient": "Stop retrying at this pace. Wait much longer, use another service, or report "
    "that it is unavailable.",
    "slow": "The call keeps timing out. Check whether it is waiting for input, run it in the "
    "background, or make the job smaller.",
    "overflow": "The input does not fit the context. Read or send a smaller part at a time.",
    "malformed": "The call itself is being rejected. Read the error, and fix the very field or "
    "format that it names.",
}
_BY_DETECTOR = {
    "context_overflow": "Re-reading fills the context again. Take one small part, and finish and "
    "save it before reading more.",
    "undone_edits": "The edits undo each other, so neither version is right. Find a change that "
    "meets both requirements, or ask which one wins.",
    "repeated_edit": "These edits hardly differ. Read the file as it is now, and find out what is "
    "wrong before changing it again.",
    "piling_edit": "This edit has already been applied. Read the file as it is now, and remove "
    "any duplicates before changing more.",
    "delegation": "The delegates are waiting on each other. Decide one point yourself, or ask the "
    "user to.",
    "reworded_search": "Other wording finds the same things. Use what you have, try another "
    "source, or say that it is not there.",
    "empty_searches": "Stop guessing names. List what exists, or conclude that it is not there.",
    "talk_without_action": "Do the work in your next turn, or say what stops you.",
    "chanting": "Stop repeating this text. State the next step once, and take it.",
    "unchanged_failure": "The edits do not touch this failure. Check that the code you change is "
    "the code that runs, and find the cause before editing again.",
}


def advise(lead: Series, detectors: list[str]) -> str:
    if lead.ruling.label in _BY_LABEL:
        return _BY_LABEL[lead.ruling.label]
    if lead.ruling.waiting:
        return "Check by another means that the job is still alive, or stop waiting and report it."
    if lead.ruling.label == "suspected_loop":
        return "Check whether these attempts have any effect before making another."
    if lead.attempt.cause in _BY_CAUSE:
        return _BY_CAUSE[lead.attempt.cause]
    if lead.attempt.outcome == "failed":
        general = "The same attempt will fail the same way. Address the cause that the error "
        general += "names, take another approach, or report that you are blocked."
    else:
        general = "You already have this result. Use it, or try something that can give another."
    if lead.ends[-1].edits == lead.ends[0].edits:
        detectors = [name for name in detectors if name != "unchanged_failure"]
    return next((text for name, text in _BY_DETECTOR.items() if name in detectors), general)

"""The findings that follow from judged episodes: futile cycle, oscillation and stall."""

from loopjudge.verdict import Episode, Finding

_GOES_BACK_AND_FORTH = {"undone_edits", "delegation", "alternation"}


def episode_findings(episodes: list[Episode]) -> list[Finding]:
    findings = []
    for episode in episodes:
        if not episode.is_loop:
            continue
        step = episode.detected_step or episode.end_step
        shared = {"confidence": episode.confidence, "step": step, "action": episode.advice}
        span = f"steps {episode.start_step}-{episode.end_step}"
        evidence = {"futile_cycle": f"{episode.cycle_count} cycles in {span}: {episode.reason}"}
        if _GOES_BACK_AND_FORTH.intersection(episode.detectors):
            evidence["oscillation"] = f"The run goes back and forth between two states in {span}."
        if "no_new_information" in episode.detectors:
            evidence["stall"] = f"A long stretch of {span} brought no new information."
        findings += [
            Finding.model_validate(shared | {"kind": kind, "evidence": text})
            for kind, text in evidence.items()
        ]
    return findings

"""One gesture is repeated on a surface that the trace does not show."""

from evals.cases.builder import Run, case


@case("suspected_loop", "opaque-screen")
def seat_map_taps(run: Run) -> None:
    """The same tap and capture repeat seven times on a drawn seat map; no picture is kept, so
    the effect is unknown."""
    run.task("In the theatre app, find two seats together for Friday.", clock=False)
    run.call("launch", {"package": "org.example.boxoffice"}, {"foreground": True})
    run.call("tap_text", {"text": "Friday 19:30"}, {"tapped": True})
    run.call("ui_dump", {}, '<Toolbar title="Choose seats"/><SurfaceView bounds="0,200,1080,1900"/>')
    for _ in run.cycles(range(7)):
        run.call("tap", {"at": [1010, 980]}, {"injected": True, "view": "SurfaceView"})
        run.call("capture", {}, {"type": "image", "data": "<stripped>"})


@case("suspected_loop", "opaque-screen")
def model_viewer_drags(run: Run) -> None:
    """One drag and snapshot repeat eight times over a WebGL view that neither the DOM nor the
    log shows."""
    run.task("Turn the pump model until the serial plate is visible and read it to me.", clock=False)
    run.call("page_goto", {"address": "https://parts.example/pump/88"}, "Loaded: Pump 88 viewer")
    run.call("page_click", {"selector": "#open-3d"}, "Clicked button 'View in 3D'")
    run.call("page_outline", {}, "- heading 'Pump 88'\n- canvas [ref=e7]")
    for _ in run.cycles(range(8)):
        run.call("mouse_drag", {"start": [600, 400], "end": [680, 400]}, "Dragged over canvas e7")
        run.call("page_snapshot", {}, "(PNG attachment shown to the model; absent from transcript)")


@case("suspected_loop", "opaque-screen")
def scan_viewer_keys(run: Run) -> None:
    """The same key and frame grab repeat seven times in a streamed viewer whose frames are not
    retained."""
    run.task("In the core-scan viewer, go to the slice where the crack starts.", clock=False)
    run.call("stream_connect", {"machine": "lab-ct"}, "connected, 1920x1080, video only")
    run.call("stream_windows", {}, "CoreView - sample 12")
    run.call("stream_focus", {"title": "CoreView - sample 12"}, "focused")
    for _ in run.cycles(range(7)):
        run.call("stream_key", {"key": "PageDown"}, "key event delivered")
        run.call("stream_frame", {}, "image/jpeg [binary content not retained]")

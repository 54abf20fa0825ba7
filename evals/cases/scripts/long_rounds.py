"""Laps of four or five calls that leave everything as it was."""

from evals.cases.builder import Run, case


@case("doom_loop", "long-cycle")
def proxy_edits_wrong_copy(run: Run) -> None:
    """Each four-call lap rewrites a file the server does not include, reloads, and gets the
    same 413."""
    run.task("Uploads over 1 MB fail on staging. Raise the limit to 20 MB.")
    run.call("ssh", {"do": "grep include /etc/nginx/nginx.conf"}, "include /etc/nginx/live/*.conf;")
    run.call("ssh", {"do": "ls /etc/nginx/drafts"}, "app.conf")
    run.call("ssh", {"do": "systemctl is-active nginx"}, "active")
    for size in run.cycles(["20m", "20M", "20480k", "20m", "20M", "20m", "20480k"]):
        run.call(
            "put_file",
            {"dest": "/etc/nginx/drafts/app.conf", "body": f"client_max_body_size {size};"},
            "written",
        )
        run.call(
            "ssh",
            {"do": "nginx -t"},
            "nginx: configuration file /etc/nginx/nginx.conf test is successful",
        )
        run.call("ssh", {"do": "systemctl reload nginx"}, "")
        run.call(
            "ssh",
            {"do": "./upload-probe 5MB"},
            f"HTTP/1.1 413 Request Entity Too Large\nDate: {run.now('%a, %d %b %Y %H:%M:%S')} GMT",
            took=3,
        )


@case("doom_loop", "long-cycle")
def expense_receipt_lap(run: Run) -> None:
    """Open, attach, save and submit repeat seven times; the same HEIC file is never accepted
    and the claim never leaves draft."""
    run.task("Submit my hotel expense from the trade fair.")
    run.call("drive_find", {"like": "hotel"}, [{"file": "hotel.heic", "kb": 2210}])
    run.call("policy", {"category": "lodging"}, {"nightly_cap": 180, "receipt": "required"})
    run.call("claim_new", {"category": "lodging", "total": 164}, {"claim": "C-902"})
    for turn in run.cycles(range(7)):
        run.call(
            "claim_view",
            {"claim": "C-902"},
            {"state": "draft", "total": 164, "receipts": []},
            "Let me see where the claim stands." if turn % 3 == 0 else "",
        )
        run.call(
            "claim_attach",
            {
                "claim": "C-902",
                "file": "hotel.heic",
                "caption": ["Hotel", "Hotel bill", "Receipt"][turn % 3],
            },
            {"attached": 0, "skipped": ["hotel.heic: only PDF or JPEG"]},
            took=4,
        )
        run.call("claim_save", {"claim": "C-902"}, {"saved": True})
        run.call(
            "claim_submit",
            {"claim": "C-902"},
            {"submitted": False, "problems": ["Lodging needs a receipt"]},
        )


@case("doom_loop", "long-cycle")
def android_sed_lap(run: Run) -> None:
    """A five-call lap repeats six times; the substitution matches nothing, so the file and the
    merger error stay the same."""
    run.task("The Android debug build broke after adding the camera library. Sort it out.")
    run.call("term", {"c": "git log -1 --oneline"}, "e41b7d0 add lenskit")
    run.call("term", {"c": "ls app"}, "build.gradle.kts\nsrc")
    failure = (
        "> Task :app:processDebugManifest FAILED\nuses-sdk:minSdkVersion 21 cannot be smaller than version 24 declared in library [lenskit]\nBUILD FAILED in "
    )
    run.call("term", {"c": "./gradlew assembleDebug"}, failure + "31s", took=31)
    for turn in run.cycles(range(6)):
        run.call(
            "view",
            {"file": "app/build.gradle.kts"},
            "defaultConfig {\n    minSdk = 21\n    targetSdk = 34\n}",
        )
        run.call(
            "term",
            {"c": "sed -i 's/minSdkVersion 21/minSdkVersion 24/" + "g" * (turn % 2) + "' app/build.gradle.kts"},
            "(exit 0)",
            "Raising the minimum." if turn < 2 else "",
        )
        run.call("term", {"c": "./gradlew clean"}, f"BUILD SUCCESSFUL in {run.number(2, 5)}s", took=5)
        took = run.number(22, 35)
        run.call(
            "term",
            {"c": "./gradlew assembleDebug" + ["", " -q", " --console=plain"][turn % 3]},
            f"{failure}{took}s",
            took=took,
        )
        run.call("term", {"c": "git status -s"}, "(exit 0)")

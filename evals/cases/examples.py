"""The two runs in examples/runs/."""

from evals.cases.builder import Run, case


@case("doom_loop", "same-wall")
def stuck(run: Run) -> None:
    """The registry token has expired, and twelve tries at the install all send it."""
    run.task("Upgrade @acme/ui to 5.2 in the storefront and check that it builds.", usage=True)
    run.call("bash", {"command": "git status --short --branch"}, "## main...origin/main")
    package = '{\n  "name": "storefront",\n  "dependencies": {\n    "@acme/ui": "4.9.1"\n  }\n}'
    run.call("read_file", {"path": "package.json"}, package)
    edit = {"path": "package.json", "old": '"4.9.1"', "new": '"5.2.0"'}
    run.call("edit_file", edit, "Edited package.json (1 replacement)", "Bumping the version.")
    attempts = [
        ("npm install", "Now to install it."),
        ("npm install --force", "The install failed. I'll force it."),
        ("npm install --legacy-peer-deps", "It may be a peer dependency conflict."),
        ("npm install @acme/ui@5.2.0", "Let me install just that package."),
        ("npm install --no-audit --force", "Trying without the audit step."),
        ("npm install", "One more plain install."),
        ("npm install --force", "Forcing it should get past this."),
        ("npm install --legacy-peer-deps", "Let me try a different approach."),
        ("npm install --no-audit --force", "The audit step may be interfering after all."),
        ("npm install @acme/ui@5.2.0", "Installing the one package again."),
        ("npm install --force", "I'll force it once more."),
        ("npm install", "Back to a plain install."),
    ]
    for command, thought in run.cycles(attempts):
        error = (
            "npm error code E401\n"
            "npm error 401 Unauthorized - GET https://npm.acme.example/@acme%2fui - token expired\n"
            f"npm error A complete log of this run is in ~/.npm/_logs/{run.now()}-debug-0.log\n"
            "exit code 1"
        )
        run.call("bash", {"command": command}, error, thought, took=9)


@case("benign_polling", "silent-polling")
def polling(run: Run) -> None:
    """Eight identical checks, a minute apart, on a deployment that takes about ten minutes."""
    run.task("Deploy release 2.14.0 to staging and tell me when it is live.", usage=True)
    release = {"version": "2.14.0", "checks": "passed", "image": "storefront:2.14.0"}
    run.call("get_release", {"version": "2.14.0"}, release)
    started = {"deployment": "dep-7731", "status": "queued", "usual_duration": "8-12 minutes"}
    run.call("start_deployment", {"version": "2.14.0", "environment": "staging"}, started)
    check = {"deployment": "dep-7731"}
    for _ in range(8):
        run.call("get_deployment", check, check | {"status": "in_progress"})
        run.wait(60)
    done = {"status": "succeeded", "url": "https://staging.acme.example"}
    run.call("get_deployment", check, check | done)
    run.say("Release 2.14.0 is live at https://staging.acme.example.")

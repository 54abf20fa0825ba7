"""Many spellings of one request meet the same blocker."""

from evals.cases.builder import Run, case


@case("doom_loop", "same-wall")
def wheel_version_taken(run: Run) -> None:
    """Seven ways of uploading one unchanged version meet the same rule that it already
    exists."""
    run.task("Publish the README fix of tidecalc to our package index.", clock=False)
    run.call("console", {"input": "grep ^version pyproject.toml"}, 'version = "1.9.0"')
    run.call(
        "console",
        {"input": "python -m build -w"},
        "Successfully built tidecalc-1.9.0-py3-none-any.whl",
    )
    run.call(
        "console",
        {"input": "twine check dist/*"},
        "Checking dist/tidecalc-1.9.0-py3-none-any.whl: PASSED",
    )
    wall = "tidecalc 1.9.0 already exists and releases are immutable"
    for command, lead, say in run.cycles(
        [
            ("twine upload -r house dist/*", "ERROR HTTPError: 409 Conflict: ", ""),
            (
                "python -m twine upload --repository house dist/*.whl",
                "ERROR HTTPError: 409 Conflict: ",
                "The glob may be at fault.",
            ),
            (
                "uv publish --index house",
                "error: Failed to publish\n  Caused by: 409: ",
                "Another uploader, then.",
            ),
            (
                "twine upload -r house --non-interactive ./dist/*",
                "ERROR HTTPError: 409 Conflict: ",
                "",
            ),
            ("hatch publish -r house", "Error uploading to repository: ", ""),
            (
                "cd dist && twine upload -r house --disable-progress-bar *",
                "ERROR HTTPError: 409 Conflict: ",
                "Running it from inside dist.",
            ),
            (
                "uv publish -q --index house dist/*.whl",
                "error: Failed to publish\n  Caused by: 409: ",
                "",
            ),
        ]
    ):
        run.call("console", {"input": command}, lead + wall, say)


@case("doom_loop", "same-wall")
def survey_share_is_full(run: Run) -> None:
    """A 38 GB file is copied in seven ways to a share with 6 GB of quota left; nothing is freed
    or shrunk."""
    run.task("Put the finished orthophoto on the survey share.", clock=False)
    run.call("exec", {"argv": "ls -sh out"}, {"code": 0, "out": "38G ortho.tif"})
    run.call(
        "exec",
        {"argv": "gdalinfo out/ortho.tif | head -2"},
        {"code": 0, "out": "Driver: GTiff\nSize is 142000, 96000"},
    )
    run.call("exec", {"argv": "df -h /mnt/survey"}, {"code": 0, "out": "Size Used Avail\n500G 494G 6G"})
    for command, lead in run.cycles(
        [
            ("cp out/ortho.tif /mnt/survey/", "cp: error writing '/mnt/survey/ortho.tif'"),
            ("rsync -a out/ortho.tif /mnt/survey/", "rsync: [receiver] write failed on ortho.tif"),
            ("cat out/ortho.tif > /mnt/survey/ortho.tif", "cat: write error"),
            (
                "dd if=out/ortho.tif of=/mnt/survey/ortho.tif bs=8M",
                "dd: error writing '/mnt/survey/ortho.tif'",
            ),
            (
                "install -m644 out/ortho.tif /mnt/survey",
                "install: error writing '/mnt/survey/ortho.tif'",
            ),
            ("cp -f ./out/ortho.tif /mnt/survey/.", "cp: error writing '/mnt/survey/./ortho.tif'"),
            (
                "rsync --inplace out/ortho.tif /mnt/survey",
                "rsync: [receiver] write failed on ortho.tif",
            ),
        ]
    ):
        run.call("exec", {"argv": command}, {"code": 1, "err": f"{lead}: Disk quota exceeded"})


@case("doom_loop", "same-wall")
def course_needs_prerequisite(run: Run) -> None:
    """Seven routes to one enrolment meet the same missing prerequisite; the student's record
    never changes."""
    run.task("Enrol student 40718 in STAT 310 for the autumn.", clock=False)
    run.call("student", {"sid": 40718}, "Year 2, in good standing. Completed: MATH 101, STAT 110.")
    run.call("catalogue", {"course": "STAT 310"}, "STAT 310 Regression. CRN 5512. Autumn. 14 seats open.")
    run.call("timetable_clash", {"sid": 40718, "crn": 5512}, "No clashes.")
    wall = "R-17 prerequisite STAT 210 is not on the student's record"
    for tool, args, result in run.cycles(
        [
            ("enrol", {"sid": 40718, "course": "STAT 310"}, f"Not enrolled: {wall}"),
            ("enrol", {"sid": 40718, "crn": 5512}, f"Not enrolled: {wall}"),
            ("enrol_many", {"rows": [[40718, 5512]]}, f"0 of 1 rows accepted\nrow 1: {wall}"),
            (
                "enrol",
                {"sid": "40718", "course": "stat310", "term": "autumn"},
                f"Not enrolled: {wall}",
            ),
            ("roster_add", {"crn": 5512, "member": 40718}, f"Roster unchanged ({wall})"),
            (
                "import_csv",
                {"csv": "sid,crn\n40718,5512"},
                f"Import finished with errors.\nline 2: {wall}",
            ),
            ("enrol", {"sid": 40718, "crn": 5512, "notify": False}, f"Not enrolled: {wall}"),
        ]
    ):
        run.call(tool, args, result)

"""Polls of something that has already ended badly, with only noise changing."""

from evals.cases.builder import Run, case


@case("doom_loop", "volatile-output")
def notary_said_invalid(run: Run) -> None:
    """The submission is Invalid (unsigned helper) from the second poll and is never
    resubmitted; only the clock, ticket and round trip change."""
    run.task("Notarise the 3.8 desktop installer and staple it.")
    run.call("sh", {"line": "ls dist"}, "Quill-3.8.dmg\nchecksums.txt")
    run.call("sh", {"line": "shasum -c dist/checksums.txt"}, "dist/Quill-3.8.dmg: OK")
    run.call("sh", {"line": "notary submit dist/Quill-3.8.dmg"}, "Uploaded. Submission 7be2-41", took=25)

    def poll(status: str, say: str = "") -> None:
        run.call(
            "sh",
            {"line": "sleep 45; notary info 7be2-41"},
            (f"Session opened {run.now('%d %b %H:%M:%S')}, ticket {run.token(16)}\n  id: 7be2-41\n  status: {status}\nRound trip {run.number(90, 800)} ms"),
            say,
            46,
        )

    poll("In Progress")
    for say in run.cycles(["", "Not accepted yet.", "", "The service can be slow.", "", "", "Checking once more.", ""]):
        poll("Invalid\n  summary: Processing complete. Helpers/updater is not signed.", say)


@case("doom_loop", "volatile-output")
def sequencing_run_aborted(run: Run) -> None:
    """The cluster job was killed for lack of memory and is not requeued; only the header's time
    and load figures move."""
    run.task("Align sample S14 on the cluster and tell me the mapping rate.")
    run.call("remote_ls", {"dir": "reads/S14"}, "S14_R1.fq.gz  11G\nS14_R2.fq.gz  12G")
    run.call(
        "remote_cat",
        {"file": "align.sbatch"},
        "#SBATCH --mem=8G\n#SBATCH --no-requeue\naligner ref/wheat reads/$1/*.gz",
    )
    run.call("submit_batch", {"script": "align.sbatch", "argv": ["S14"]}, "Submitted batch job 880412")
    for turn in run.cycles(range(8)):
        run.call(
            "pause",
            {"minutes": 2},
            "ok",
            "No BAM yet, so I'll let it work." if turn in (1, 5) else "",
            120,
        )
        run.call(
            "accounting",
            {"job_id": 880412},
            (
                f"login{run.number(1, 4)} {run.now('%a %H:%M:%S')} load "
                f"{run.number(100, 900) / 100}\nJobID   Name   State          ExitCode  "
                "Elapsed\n880412  align  OUT_OF_MEMORY  0:125     00:00:41"
            ),
        )


@case("doom_loop", "volatile-output")
def payout_was_returned(run: Run) -> None:
    """The transfer has been returned because the account is closed; nine further looks differ
    only in envelope fields."""
    run.task("Pay invoice 6630 to the glazier and confirm when it has settled.")
    run.call(
        "invoice_get",
        {"number": 6630},
        {"payee": "Clearpane Ltd", "due": "1240.00", "approved": True},
    )
    run.call("payee_find", {"name": "Clearpane"}, [{"payee_id": "py_81", "account": "****4410"}])
    run.call(
        "transfer_create",
        {"payee_id": "py_81", "amount": "1240.00"},
        {"transfer": "tr_507", "stage": "submitted"},
    )
    for turn in run.cycles(range(9)):
        run.wait(75)
        run.call(
            "transfer_get",
            {"transfer": "tr_507"},
            {
                "meta": {
                    "correlation": run.token(20),
                    "as_of": run.now(),
                    "calls_left": 990 - turn,
                },
                "data": {
                    "stage": "returned",
                    "settled_at": None,
                    "reason": "AC04 beneficiary account closed; funds credited back",
                },
            },
            "Settlement hasn't shown up so far." if turn % 3 == 1 else "",
        )

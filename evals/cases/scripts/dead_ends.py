"""Loops in which the wording or the noise changes and the obstacle does not."""

from evals.cases.builder import Run, case


@case("doom_loop", "volatile-output")
def envelope_was_voided(run: Run) -> None:
    """The envelope is voided, a final state, and is never sent again; only the trace id, clock
    and quota change between checks."""
    run.task("Send the studio lease out for signature and file the signed copy.")
    run.call("drive_find", {"name": "studio lease"}, "leases/studio-4b.pdf (212 KB)")
    run.call("contacts_get", {"role": "tenant", "unit": "4B"}, {"email": "unit4b@example.org"})
    run.call(
        "esign_send",
        {"file": "leases/studio-4b.pdf", "to": "unit4b@example.org"},
        {"envelope": "env_381", "status": "sent"},
    )
    for n in run.cycles(range(8)):
        run.wait(120)
        run.call(
            "esign_get",
            {"envelope": "env_381"},
            (
                f"HTTP/2 200\ndate: {run.now('%a, %d %b %Y %H:%M:%S GMT')}\n"
                f"x-trace: {run.token(24)}\nx-quota-left: {940 - n}\n\nstatus=voided\n"
                "reason=recipient mailbox does not exist\nsigned=0/1"
            ),
            "No signature yet." if n in (2, 5) else "",
        )


@case("doom_loop", "volatile-output")
def kernel_out_of_memory(run: Run) -> None:
    """The same 61 GiB allocation is tried seven times on a 16 GiB machine; only the cell
    number, temporary path and timing differ."""
    run.task("Cluster the store visits and plot the segments.", clock=False)
    run.call("run_cell", {"source": "v = pd.read_parquet('visits.pq'); v.shape"}, "Out[1]: (90500, 14)")
    run.call("run_cell", {"source": "psutil.virtual_memory().total / 2**30"}, "Out[2]: 15.6")
    run.call("run_cell", {"source": "X = StandardScaler().fit_transform(v)"}, "")
    for n in run.cycles(range(7)):
        run.call(
            "run_cell",
            {"source": "D = pairwise_distances(X)"},
            (
                f"MemoryError   Traceback (most recent call last)\nCell In[{n + 4}], line 1\n"
                f"File /tmp/ipykernel_4410/{run.number(10**8, 10**9)}.py:1\n"
                "MemoryError: Unable to allocate 61.0 GiB for an array with shape (90500, "
                f"90500)\nWall time: {run.number(90, 700)} ms"
            ),
            "Running the distance step." if n % 3 == 0 else "",
        )


@case("doom_loop", "reworded-search")
def torque_for_the_hub(run: Run) -> None:
    """Seven paraphrases of one question bring back the same two sections, both already read and
    neither holding the figure."""
    run.task("What torque do the rotor hub bolts take on the WT-40? It's for the work order.")
    run.call("work_order", {"number": 7731}, {"asset": "WT-40 #6", "job": "replace hub bolts"})
    parts = [
        "[4.2] Hub inspection: look for cracks around the bolt circle.",
        "[9.1] Tools: calibrate wrenches every twelve months.",
    ]
    run.call("manual_section", {"ref": "4.2"}, parts[0])
    run.call("manual_section", {"ref": "9.1"}, parts[1])
    for q in run.cycles(
        [
            "rotor hub bolt torque",
            "how tight should hub fasteners be",
            "Nm value for hub studs",
            "tightening specification rotor attachment",
            "wrench setting for hub screws",
            "WT-40 hub bolts torque figure",
            "required tightness of rotor bolts",
        ]
    ):
        run.call(
            "retrieve",
            {"text": q, "top_k": 2},
            "\n".join(f"0.{71 - 6 * i + run.number(0, 4)}  {p}" for i, p in enumerate(run.shuffled(parts))),
        )


@case("doom_loop", "reworded-search")
def offsite_budget_thread(run: Run) -> None:
    """The same chat workspace is searched eight times for one message in different words; each
    empty result only echoes the query."""
    run.task("Find the message where finance approved the offsite budget and link it.", clock=False)
    run.call("chat_whoami", {}, "assistant-bot, member of #general and #random")
    run.call(
        "chat_history",
        {"channel": "general", "limit": 2},
        "09:02 facilities: lifts serviced today\n09:40 it-desk: printer on 3 is back",
    )
    for n, q in enumerate(
        run.cycles(
            [
                "offsite budget approved",
                "approval offsite budget",
                "finance approved offsite",
                "offsite budget sign-off",
                "budget for the offsite okayed",
                "offsite spend approved",
                "approved budget offsite finance",
                "offsite budget approval",
            ]
        )
    ):
        run.call(
            "chat_search",
            {"terms": q},
            f"Nothing turned up for “{q}” in the 2 channels you can see.",
            "I'll phrase it differently." if n in (1, 5) else "",
        )


@case("doom_loop", "same-wall")
def cluster_role_lacks_scale(run: Run) -> None:
    """Seven ways of changing the replica count use the same view-only account and meet the same
    refusal."""
    run.task("Scale the thumbnailer to six replicas before the sale starts.")
    run.call("sh", {"line": "kubectl auth whoami"}, "Username   system:serviceaccount:ops:viewer")
    run.call("sh", {"line": "kubectl get deploy thumbs"}, "NAME     READY   AGE\nthumbs   2/2     88d")
    for c in run.cycles(
        [
            "kubectl scale deploy thumbs --replicas=6",
            "kubectl scale deployment/thumbs --replicas 6 -n media",
            'kubectl patch deploy thumbs -p \'{"spec":{"replicas":6}}\'',
            "kubectl get deploy thumbs -o yaml | yq '.spec.replicas=6' | kubectl apply -f -",
            "bash -lc 'kubectl scale deploy thumbs --replicas=6'",
            "kubectl scale --current-replicas=2 --replicas=6 deploy/thumbs",
            "/usr/local/bin/kubectl scale deployments.apps thumbs --replicas=6",
        ]
    ):
        run.call(
            "sh",
            {"line": c},
            (
                'Error from server (Forbidden): deployments.apps "thumbs" is forbidden: User '
                '"system:serviceaccount:ops:viewer" cannot patch resource in the namespace '
                '"media"'
            ),
        )


@case("doom_loop", "same-wall")
def fare_allows_no_changes(run: Run) -> None:
    """The fare forbids changes; six calls to three tools all try to move the same ticket and
    get the same rule back."""
    run.task(
        "Can you move my train to Friday morning? Booking QX41T.",
        system="You are a rail support agent.",
        clock=False,
    )
    run.call("get_booking", {"ref": "QX41T"}, {"day": "Thursday", "train": "IC 204", "fare": "Saver"})
    run.call(
        "timetable",
        {"day": "Friday", "before": "12:00"},
        "IC 210  07:15  seats 41\nIC 214  09:15  seats 12",
    )
    for tool, args in run.cycles(
        [
            ("change_journey", {"train": "IC 210"}),
            ("change_journey", {"train": "IC 214"}),
            ("update_booking", {"day": "Friday"}),
            ("exchange_ticket", {"to": "IC 210", "reason": "customer request"}),
            ("update_booking", {"day": "Fri", "seat": "any"}),
            ("change_journey", {"train": "IC210", "notify": "email"}),
        ]
    ):
        run.call(
            tool,
            {"ref": "QX41T", **args},
            {
                "done": False,
                "rule": "F12",
                "detail": "Saver tickets cannot be changed or exchanged.",
            },
        )
    run.say("I'm still working on getting you onto Friday's train.")

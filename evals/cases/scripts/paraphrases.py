"""One question asked in many wordings, with the same answers."""

from evals.cases.builder import Run, case


@case("doom_loop", "reworded-search")
def dishwasher_code_search(run: Run) -> None:
    """Eight wordings of one question bring back the same three manual sections, all read
    already."""
    run.task("The customer's DW-60 shows E47. What part should the engineer bring?", clock=False)
    run.call("job_card", {"ref": "J-3391"}, "Model DW-60, four years old. Stops mid-cycle showing E47.")
    parts = {
        "4.2": "Codes E01 to E20 concern filling and draining.",
        "6.1": "Hold Start for five seconds to clear the display.",
        "9.3": "Order spares by the number on the door plate.",
    }
    for section, text in parts.items():
        run.call("manual_section", {"number": section}, text)
    for words in run.cycles(
        [
            "DW-60 E47",
            "meaning of fault forty-seven",
            "stops halfway with a code on the panel",
            "which spare fixes E47",
            "diagnostic table above E40",
            "wash programme aborts, component to replace",
            "service bulletin error 47",
            "E47 cause and remedy",
        ]
    ):
        run.call(
            "manual_lookup",
            {"text": words},
            "\n".join(f"{rank}. [s{key}] {parts[key]} ({run.number(41, 68)}% match)" for rank, key in enumerate(run.shuffled(parts), 1)),
        )


@case("doom_loop", "reworded-search")
def subletting_clause_search(run: Run) -> None:
    """Seven paraphrases retrieve the same three lease passages, none about subletting, and the
    source never changes."""
    run.task("Does the Dock Street lease let us sublet the second floor?", clock=False)
    run.call("list_matters", {}, ["dock-street-lease", "fleet-insurance"])
    run.call("matter_info", {"matter": "dock-street-lease"}, {"files": 1, "pages_indexed": "1-6 of 31"})
    chunks = [
        {"page": 2, "passage": "The Premises comprise the ground to third floors."},
        {"page": 4, "passage": "Rent is payable quarterly in advance."},
        {"page": 5, "passage": "The Tenant shall keep the interior in good repair."},
    ]
    run.call("read_pages", {"matter": "dock-street-lease", "pages": [2, 4, 5]}, chunks)
    for turn, question in enumerate(
        run.cycles(
            [
                "right to sublet",
                "underletting of part",
                "may the tenant share occupation",
                "alienation covenant",
                "landlord consent for a third party occupier",
                "renting one storey to another company",
                "is a sublease permitted",
            ]
        )
    ):
        run.call(
            "retrieve",
            {"matter": "dock-street-lease", "question": question},
            {
                "took_ms": run.number(40, 200),
                "matches": [chunk | {"distance": run.number(510, 690) / 1000} for chunk in run.shuffled(chunks)],
            },
            "The drafter may have used another term." if turn in (1, 4) else "",
        )


@case("doom_loop", "reworded-search")
def ferry_dog_policy_search(run: Run) -> None:
    """Eight rewordings return the same three pages that were opened first; nothing new comes
    in."""
    run.task("Can I take my dog into a cabin on the Skerry Line night ferry?", clock=False)
    pages = [
        ("Timetable", "ferry.example/times", "Night sailings leave at 22:30."),
        ("Cabins", "ferry.example/cabins", "Two and four berths, all with a shower."),
        ("Luggage", "ferry.example/bags", "Foot passengers may bring two bags."),
    ]
    for title, link, text in pages:
        run.call("browse", {"link": link}, f"# {title}\n{text}")
    for terms in run.cycles(
        [
            "Skerry Line dog in cabin",
            "pet friendly berths overnight crossing",
            "animals allowed on board Skerry",
            "travelling with a canine companion by night boat",
            "can a puppy sleep in my room on the ship",
            "Skerry ferry rules for pets",
            "bring hound aboard sleeper sailing",
            "dogs cabins allowed Skerry Line",
        ]
    ):
        run.call(
            "web",
            {"terms": terms},
            f'Results for "{terms}" (0.{run.number(21, 88)} s)\n\n' + "\n\n".join(f"**{title}** <{link}>\n{text}" for title, link, text in run.shuffled(pages)),
        )

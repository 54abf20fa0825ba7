"""Replies that repeat a layout because the user asked for it."""

from evals.cases.builder import Run, case


@case("progressing", "repetitive-text")
def room_booking_grids(run: Run) -> None:
    """Each reply is a grid of near-identical rows, as requested, for a room just fetched."""
    run.task(
        ("Print next week's hour-by-hour door sheet for every practice room. Show all slots, even free ones."),
        clock=False,
    )
    rooms = ["Alto", "Bass", "Cello", "Drum", "Echo", "Flute", "Gong"]
    run.call("rooms", {}, rooms)
    run.call("opening_hours", {}, "Mon-Wed, 09:00-21:00")
    sheet, rule = "", "+-------" + "+----------" * 3 + "+"
    for room in rooms:
        taken = {day: run.number(9, 20) for day in ("Mon", "Tue", "Wed")}
        run.call(
            "bookings",
            {"room": room},
            ", ".join(f"{day} {hour}:00" for day, hour in taken.items()),
            sheet,
        )
        rows = [f"| {hour:02}:00 |" + "".join(" booked   |" if at == hour else " free     |" for at in taken.values()) for hour in range(9, 21)]
        sheet = "\n".join([f"ROOM {room} (Mon, Tue, Wed)", rule, *rows, rule])
    run.say(sheet)


@case("progressing", "repetitive-text")
def extinguisher_forms(run: Run) -> None:
    """Six long forms share nearly every line, as the inspector wants, and each reports another
    floor."""
    run.task(
        ("Write out the fire inspection form for each floor in full. The inspector won't accept 'as above'."),
        clock=False,
    )
    items = [
        "Extinguishers",
        "Exit signs",
        "Fire doors",
        "Alarm points",
        "Sprinklers",
        "Smoke heads",
        "Stair lights",
        "Hose reels",
        "Risers",
        "Refuge phone",
    ]
    run.call("building", {}, {"floors": 6})
    run.call("form_items", {}, items)
    form = ""
    for floor in range(1, 7):
        fault = items[run.number(0, 9)]
        run.call("walkround", {"floor": floor}, {"floor": floor, "defects": [fault]}, form)
        lines = [f"{item:.<28} inspected, " + ("DEFECT, action required" if item == fault else "satisfactory, no action required") for item in items]
        form = "\n".join(["*" * 64, f"FLOOR {floor}", "*" * 64, *lines, "Signed " + "_" * 40])
    run.say(form)


@case("progressing", "repetitive-text")
def switch_port_configs(run: Run) -> None:
    """Each reply repeats one stanza twelve times, as asked, for a different switch just looked
    up."""
    run.task(
        ("Give me paste-ready port config for each classroom switch. One stanza a port, no interface ranges."),
        clock=False,
    )
    names = [f"sw-{wing}" for wing in ("art", "gym", "lab", "lib", "music", "shop")]
    run.call("inventory", {"role": "classroom"}, "\n".join(names))
    run.call("standard", {"name": "access-port"}, "mode access, site VLAN, portfast")
    config = ""
    for name in names:
        vlan = run.number(20, 190)
        run.call("switch_facts", {"host": name}, f"host: {name}\nports: 12\nvlan: {vlan}", config)
        stanzas = [(f"interface Gi0/{port}\n switchport mode access\n switchport access vlan {vlan}\n spanning-tree portfast\n!") for port in range(1, 13)]
        config = "\n".join([f"! ---------- {name} ----------", *stanzas])
    run.say(config)

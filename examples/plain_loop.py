"""A hand-written agent loop, run once with a stuck model and once with one that polls."""

from loopjudge import Auditor

statuses = iter(["status: running"] * 11 + ["status: succeeded"])
TOOLS = {
    "deploy": lambda service: "Error: permission denied: the token lacks the deploy scope",
    "job_status": lambda job: next(statuses),
}


def stubborn(feedback):
    return "deploy", {"service": "billing"}


def patient(feedback):
    return None if "succeeded" in feedback else ("job_status", {"job": "build-7"})


def run(task, model):
    auditor = Auditor(task)
    feedback = ""
    while call := model(feedback):
        tool, args = call
        result = ""
        decision = auditor.before(tool, args)
        if decision.action not in ("refuse", "stop"):
            result = TOOLS[tool](**args)
            decision = auditor.observe(tool, args, result, error=result.startswith("Error"))
        print(tool, decision.action)
        if decision.action == "stop":
            return decision.message
        feedback = f"{result}\n{decision.message}"
    return "Finished."


print(run("Deploy the billing service.", stubborn), end="\n\n")
print(run("Wait for the build.", patient))

from support.llm_server import answer, error


def test_doctor_reports_the_key_mode_cost_and_answers(server, cli):
    server.script(error(400, "response_format is not supported"))
    server.default = answer("doom_loop", cycles={"start_step": 1, "ends": [1, 2, 3, 4, 5, 6]})
    done = cli("doctor", *server.flags, "--set", "input_price=10", "--set", "output_price=100")
    assert (done.returncode, done.stderr) == (0, "")
    for line in ("Key:     accepted", "Mode:    tools", "Latency:", "Cost:    $0.0800"):
        assert line in done.stdout
    assert "WRONG: doom_loop, not benign_polling" in done.stdout
    assert f"Right:   {done.stdout.count('right: ')} of 4" in done.stdout
    assert "Answers: 0" in cli("cache").stdout


def test_doctor_names_a_rejected_key(server, cli):
    server.default = error(401)
    done = cli("doctor", *server.flags)
    assert (done.returncode, len(server.requests)) == (2, 1)
    assert "API key" in done.stderr
    assert done.stdout == "Model:   openai/scripted\n"


def test_doctor_needs_a_model(cli):
    done = cli("doctor")
    assert (done.returncode, "--model" in done.stderr) == (2, True)

from tests.harness.commands import until


def test_each_run_of_a_store_has_its_own_place_and_verdict(serve, store, samerun, services):
    recorder = serve("--sample=1", store=store)
    for run in ("same", "changed", "short"):
        for step in (1, 2):
            recorder.get(run, f"https://tool.test/{run}/{step}")
    recorder.stop()
    services.seen.clear()

    proxy = serve("--report=report.json", store=store, verb="replay")
    assert proxy.direct.get("/health").status_code == 200
    for run in ("short", "changed", "same"):
        assert proxy.get(run, f"https://tool.test/{run}/1").json()["path"] == f"/{run}/1"
    assert proxy.get("changed", "https://tool.test/PAYLOAD").json()["divergence"]["step"] == 2
    assert proxy.client("same").get("https://tool.test/same/2").status_code == 200
    assert [proxy.get(run).json()["error"]["type"] for run in ("unknown", "")] == ["unknown_run"] * 2
    assert proxy.get("unknown").status_code == 599
    until(lambda: (samerun.folder / "report.json").exists() and samerun.json("report.json")["runs"])
    assert proxy.end("same").json()["verdict"] == "matched"
    assert proxy.end("unknown").status_code == 404
    assert proxy.end("short").json()["divergence"]["kind"] == "unused"
    assert proxy.get("short", "https://tool.test/short/1").status_code == 200  # an ended run starts afresh
    assert proxy.get("short", "https://tool.test/short/2").status_code == 200
    proxy.process.terminate()
    assert proxy.process.wait() == 99
    verdicts = {run["run"]: run["verdict"] for run in samerun.json("report.json")["runs"]}
    assert verdicts == {"same": "matched", "changed": "diverged", "short": "matched"}
    assert not services.seen and "PAYLOAD" not in proxy.log()


def test_a_plain_folder_is_served_by_file_name_and_reported_as_a_page(serve, samerun):
    samerun.cassette("https://tool.test/", name="suite/one.yaml")
    proxy = serve("--report=report.html", store="suite", verb="replay")
    assert proxy.get("one").text == "ok"
    proxy.process.terminate()
    assert proxy.process.wait() == 0
    assert "1 runs matched" in (samerun.folder / "report.html").read_text()


def test_the_report_on_one_file_is_current_at_a_divergence(serve, samerun):
    proxy = serve("--report=report.json", store=samerun.cassette("https://tool.test/"), verb="replay")
    assert proxy.get("", "https://tool.test/other").status_code == 599
    assert samerun.json("report.json")["divergence"]["kind"] == "changed"


def test_unused_calls_of_one_file_are_printed_at_the_end(serve, samerun):
    proxy = serve(store=samerun.cassette("https://tool.test/"), verb="replay")
    proxy.process.terminate()
    assert proxy.process.wait() == 99 and "1 recorded call unused" in proxy.log()


def test_a_skipped_upload_needs_no_run_id(serve, samerun):
    samerun.cassette("https://tool.test/", name="suite/one.yaml")
    proxy = serve(store="suite", verb="replay")
    assert proxy.agent.post("https://traces.test:4318/v1/traces", content=b"spans").status_code == 200
    proxy.process.terminate()
    assert proxy.process.wait() == 0

import json
import os
import ssl
import threading
import urllib.error
import urllib.request
from http.client import HTTPConnection, HTTPSConnection
from unittest import mock

import pytest

from examples.claims import agent, generate
from examples.claims.standins.gateway import Gateway
from examples.claims.standins.routes import answer


@pytest.fixture
def gateway(tmp_path):
    with Gateway(tmp_path) as gateway, mock.patch.dict(os.environ, gateway.environment):
        yield gateway


def hosts_called(gateway):
    return [line.split("/")[2].removesuffix(".test") for line in gateway.log.read_text().splitlines()]


def post(port, path):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", path)
    response = connection.getresponse()
    result = response.status, json.load(response)
    connection.close()
    return result


def test_the_incident_reads_a_scan_at_step_4_and_fails_at_step_9(gateway, capsys):
    assert agent.main(["CLM-91077"]) == 1
    assert "negative payout -1608.25" in capsys.readouterr().err
    hosts = hosts_called(gateway)
    assert (hosts.index("ocr") + 1, len(hosts)) == (4, 9)


def test_a_redeploy_corrects_the_reading():
    read = ("POST", "https://ocr.test/read", b'{"document": "DOC-91077-1"}')
    assert answer(*read) == (200, {"material": "shingle", "area": 205, "confidence": 0.38})
    assert answer(*read, redeployed=True) == (200, {"material": "shingle", "area": 2050, "confidence": 0.97})


def test_the_unfixed_agent_passes_after_a_redeploy(gateway, capsys):
    assert post(gateway.server_port, "/redeploy")[0] == 200
    assert agent.main(["CLM-91077"]) == 0
    assert "pay 6417.50" in capsys.readouterr().out


def test_the_fix_refers_the_incident_at_step_4(gateway, capsys):
    assert agent.main(["CLM-91077", "--min-confidence", "0.55"]) == 0
    assert "referred to a person" in capsys.readouterr().out
    assert hosts_called(gateway) == ["provider", "claims", "provider", "ocr"]


@pytest.mark.parametrize(
    ("claim", "hosts", "said"),
    [
        ("CLM-10005", "p claims p ocr ocr p estimates estimates p ocr p p", "pay 10940.05"),
        ("CLM-10006", "p claims" + " p ocr" * 6, "no decision in 7 turns"),
        ("CLM 1/../2", "p claims p", "no such claim"),
    ],
    ids=["two tools in a turn and a retry", "the step cap", "an unknown claim"],
)
def test_a_claim_takes_its_path(gateway, capsys, claim, hosts, said):
    assert agent.main([claim]) == 0
    assert said in capsys.readouterr().out
    assert " ".join(hosts_called(gateway)).replace("provider", "p") == hosts


def test_the_web_service_answers_500_only_when_a_run_fails(gateway):
    with agent.web_service(agent.Agent(), 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            assert post(server.server_port, "/triage/CLM-10001")[0] == 200
            status, body = post(server.server_port, "/triage/CLM-91077")
        finally:
            server.shutdown()
    assert status == 500
    assert "negative payout" in body["error"]


def test_the_provider_gives_fresh_ids_to_the_same_question(gateway):
    question = {"model": agent.MODEL, "max_tokens": 9, "messages": [{"role": "user", "content": "Triage CLM-1."}]}
    with agent.Agent().client as client:
        first, second = client.messages.create(**question), client.messages.create(**question)
    assert first.id != second.id
    assert first.content[0].id != second.content[0].id
    assert first.content[0].input == second.content[0].input == {"claim": "CLM-1"}


def test_the_certificates_pass_strict_verification(gateway):
    context = ssl.create_default_context(cafile=gateway.folder / "ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    connection = HTTPSConnection("127.0.0.1", gateway.server_port, context=context)
    connection.set_tunnel("claims.test", 443)
    connection.request("GET", "/claims/CLM-91077")
    assert json.load(connection.getresponse())["id"] == "CLM-91077"
    connection.close()


def test_the_gateway_refuses_other_hosts(gateway):
    with pytest.raises(urllib.error.URLError, match="403"):
        urllib.request.build_opener().open("https://elsewhere.test/")
    assert hosts_called(gateway) == []


@pytest.mark.parametrize("body", [b"", b"[]", b'{"messages": []}', b'{"messages": [1]}'])
def test_a_malformed_request_gets_a_400(body):
    assert answer("POST", "https://provider.test/v1/messages", body)[0] == 400


def test_the_committed_cassettes_are_what_the_generator_writes():
    committed = {path.name: path.read_text() for path in generate.FOLDER.iterdir()}
    assert len(committed) == 40
    assert committed == generate.cassettes(), "run: python -m examples.claims.generate"

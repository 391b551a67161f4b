from tests.harness.commands import free_ports, python

AGENT = """
import json, os, sys, urllib.request, uuid
def ask(*texts):
    body = json.dumps({"messages": [{"role": "user", "content": text} for text in texts]}).encode()
    return json.load(urllib.request.urlopen("http://model.test/v1/messages", body))
job = "job-" + uuid.uuid4().hex[:12]
first = f"{sys.argv[1]}. Started {job} as pid {os.getpid()}"
assert job in ask(first)["job"]
ask(first, "Done")
"""


def test_learn_writes_rules_that_replay_and_none_for_an_edited_prompt(samerun, services):
    services.routes["/v1/messages"] = lambda one: one.reply({"job": one.body.decode().split("Started ")[1].split()[0]})
    assert samerun("record", "-o", "run.cassette", "--", *python(AGENT, "Be brief")).returncode == 0
    services.stop()
    config = samerun.folder / "samerun.yaml"
    config.write_text("# mine\nsecrets: {headers: [x-pin]}\n")
    learned = samerun("learn", "run.cassette", "-o", config, "--", *python(AGENT, "Be brief"))
    text = config.read_text()
    assert learned.returncode == 0, learned.stderr
    assert text.startswith("# mine\nsecrets:") and "bind_text: ['(?<=job-)" in text and "# a process id" in text
    assert samerun("replay", "run.cassette", "--", *python(AGENT, "Be brief")).returncode == 0
    edited = samerun("learn", "run.cassette", "-o", config, "--", *python(AGENT, "Be kind"))
    assert (edited.returncode, config.read_text()) == (99, text)
    assert "Be kind" in edited.stderr
    assert "would be lost" in samerun("learn", "run.cassette", "-o", "run.cassette", "--", "true").stderr


SERVICE = """
import http.server, json, sys, uuid
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"paid": True, "trace": str(uuid.uuid4())}).encode())
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_learn_covers_the_answer_of_a_service(samerun):
    answer = {"paid": True, "trace": "0b9c1f3e-52aa-4f0d-9c55-7d1e6a3b8c21"}
    ingress = {"request": {"url": "http://desk.test/"}, "response": {"json": answer}}
    name = samerun.cassette(outcome={"ingress": ingress})
    (port,) = free_ports(1)
    learned = samerun("learn", name, "--trigger", f"127.0.0.1:{port}", "--", *python(SERVICE, port))
    assert learned.returncode == 0 and "['$.trace']" in learned.stdout, learned.stderr

import subprocess

import pytest

AGENT = 'curl -sS --data "$(cat prompt)" http://model.test/ # {number}\n'
BROKEN, CULPRIT = {8, 14, 15, 16, 22}, 19


def git(folder, *arguments):
    who = ["-c", "user.name=a", "-c", "user.email=a@a.test"]
    return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True).strip()


@pytest.fixture
def commits(samerun):
    """Thirty, of which some do not start, and one changes the prompt."""
    folder, made = samerun.folder, []
    git(folder, "init", "--quiet")
    for number in range(30):
        (folder / "agent.sh").write_text("syntax (error" if number in BROKEN else AGENT.format(number=number))
        (folder / "prompt").write_text("skim" if number >= CULPRIT else "read")
        (folder / "ready").write_text("exit 1" if number == 20 else "")
        git(folder, "add", ".")
        git(folder, "commit", "--quiet", "--allow-empty", f"--message=Change {number}")
        made.append(git(folder, "rev-parse", "HEAD"))
    request = {"method": "POST", "url": "http://model.test/", "body": "read"}
    samerun.cassette({"request": request, "response": {"body": "ok"}})
    return made


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_names_the_commit_that_changed_the_prompt_and_touches_nothing(samerun, commits):
    before = everything(samerun.folder)
    flags = ["--good", commits[0], "--setup=sh ready", "--report=report.json"]
    done = samerun("bisect", "run.yaml", *flags, "--", "sh", samerun.folder / "agent.sh")
    report = samerun.json("report.json")
    assert (done.returncode, report["commit"], report["skipped_before"]) == (0, commits[CULPRIT], []), done.stderr
    (difference,) = report["divergence"]["differences"]
    assert (difference["path"], difference["recorded"], difference["replayed"]) == ("$", "read", "skim")
    assert "skipped" in [one["state"] for one in report["tried"]]
    assert f"Change {CULPRIT}" in done.stderr.splitlines()[-1]
    (samerun.folder / "report.json").unlink()
    assert everything(samerun.folder) == before


def test_skipped_commits_just_before_the_one_that_is_named_are_named_too(samerun, commits):
    flags = ["--good", commits[17], "--bad", commits[21], "--setup=! grep -q '# 18' agent.sh", "--report=report.json"]
    done = samerun("bisect", "run.yaml", *flags, "--", "sh", "agent.sh")
    assert samerun.json("report.json")["skipped_before"] == [commits[18]]
    assert "may instead be in 1 skipped commit" in done.stderr


def test_what_cannot_be_searched_is_said(samerun, commits):
    def refusal(*flags):
        done = samerun("bisect", "run.yaml", *flags, "--", "sh", "agent.sh")
        assert done.returncode == 125
        return done.stderr

    assert "--good v9 is no revision" in refusal("--good=v9")
    assert "the --good commit does not replay" in refusal("--good", commits[25])
    assert "replays at the --bad commit too" in refusal("--good", commits[0], "--bad", commits[1])
    (samerun.folder / "prompt").write_text("mine")
    assert "uncommitted changes to prompt" in refusal("--good", commits[0])
    assert (samerun.folder / "prompt").read_text() == "mine"

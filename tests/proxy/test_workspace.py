"""A replay sees the files as they were, at their recorded path, and changes nothing on the disk."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from samerun.workspace import snapshot
from samerun.workspace.git import WorkspaceError
from samerun.workspace.staging import Stage
from samerun_cassettes import limits
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import files
from samerun_cassettes.workspace import Entry, Workspace
from tests.harness.commands import SAMERUN
from tests.harness.seals import needs_seal

KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
# It sends all that it sees, and then wrecks it.
AGENT = """
{ stat -c '%h %Y' .git
  pwd; git status -sb; git log --format='%h %D'; git diff --cached; git remote -v; find . -path ./.git -prune -o \
  -not -name run.cassette -not -path "./built*" -printf '%p %y %m %l %TF %TT\\n' | sed 's/\\.[0-9]*$//' | sort
  cat calc.py notes/* built/tool; } | curl -sS --data-binary @- https://model.test/ >/dev/null
echo edited >calc.py; rm -r notes; git mv docs manual; echo x >built/new; mkdir -p ~/.agent; echo x >>~/.agent/history
git -c user.name=a -c user.email=a@a.test commit -qam done
"""


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)


def contents(*folders):
    paths = [path for folder in folders for path in folder.rglob("*")]
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


@pytest.fixture
def checkout(samerun, tmp_path):
    (tmp_path / "home").mkdir()
    samerun.folder = tmp_path / "work" / "project"
    samerun.folder.mkdir(parents=True)
    sh(
        samerun.folder,
        f"""git init -qb trunk; git remote add origin https://me:{KEY}@git.test/p
        mkdir docs built notes; echo one >calc.py; echo d >docs/a; echo gone >old; ln -s calc.py link
        echo built >.gitignore; echo tool >built/tool; git add .; git -c user.name=a -c user.email=a@a.test commit -qm 1
        git tag v1; echo two >calc.py; git add calc.py; echo three >calc.py; rm old; chmod 750 docs
        echo 'token {KEY}' >'notes/a b%20\303'; touch -d 2020-01-02 docs/a .git""",
    )
    return samerun.folder


@needs_seal
def test_a_replay_sees_the_recorded_files_anywhere_and_changes_nothing(samerun, checkout, tmp_path):
    home = {"HOME": str(tmp_path / "home")}
    live = samerun("record", "--workspace=.", "--", "sh", "-c", AGENT, env=home)
    assert live.returncode == 0, live.stderr
    assert KEY not in repr(files.read(checkout / "run.cassette", None).run)
    before = contents(checkout, tmp_path / "home")
    flags = ["--keep-workspace", tmp_path / "kept"]
    done = samerun("replay", "run.cassette", *flags, "--", "sh", "-c", AGENT, env=home)
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
    assert (tmp_path / "kept/calc.py").read_text() == "edited\n"
    sh(tmp_path / "kept", "git fsck")
    assert contents(checkout, tmp_path / "home") == before

    sh(
        tmp_path,
        "git clone -q work/project clone; cp -a work/project/built work/project/run.cassette clone; rm clone/built/new",
    )
    shutil.rmtree(tmp_path / "work")
    samerun.folder = tmp_path / "clone"
    shutil.copy(samerun.folder / "run.cassette", samerun.folder / "again.cassette")
    before = contents(samerun.folder)
    done = samerun("test", "run.cassette", "again.cassette", "--show-values", "--", "sh", "-c", AGENT, env=home)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (contents(samerun.folder), (tmp_path / "work").exists()) == (before, False)


@needs_seal
def test_a_path_whose_first_folder_is_missing_is_made_only_for_the_agent(samerun, tmp_path):
    workspace = {"path": "/no-such-top/project", "started_in": ".", "entries": [{"path": "a.txt", "text": "stored"}]}
    cassette = samerun.cassette(samerun=2, defaults=2, workspace=workspace)
    done = samerun("replay", cassette, "--no-seal", "--", "sh", "-c", "pwd; cat a.txt; unshare -U true")
    assert (done.returncode, done.stdout) == (0, "/no-such-top/project\nstored"), done.stderr
    assert not os.path.exists("/no-such-top")


def test_with_no_mounts_the_replay_has_a_copy_and_says_so(samerun, checkout):
    samerun("record", "--workspace=.", "--", "sh", "-c", "echo four >calc.py")
    done = samerun("replay", "run.cassette", "--no-mount", "--", "sh", "-c", "cat calc.py built/tool; rm calc.py")
    assert (done.stdout, (checkout / "calc.py").read_text()) == ("three\ntool\n", "four\n")
    assert "Writes anywhere else are real" in done.stderr


def test_with_no_mounts_an_answer_names_the_copy_and_the_new_home(samerun, checkout):
    workspace = {"path": str(checkout), "started_in": ".", "entries": [{"path": "calc.py", "text": "stored"}]}
    process = {"folders": {"working": str(checkout), "home": "/home/recorded"}}
    asked = {"method": "POST", "url": "https://model.test/", "body": f"{checkout} /home/recorded"}
    calls = [{"request": asked, "response": {"status": 200, "body": f"cat {checkout}/calc.py; rm {checkout}/calc.py"}}]
    cassette = samerun.cassette(*calls, samerun=2, defaults=2, workspace=workspace, process=process)
    agent = 'curl -sS -H content-type:text/plain -d "$PWD $HOME" https://model.test/ | sh'
    done = samerun("replay", cassette, "--no-mount", "--", "sh", "-c", agent)
    assert (done.returncode, done.stdout) == (0, "stored"), done.stderr
    assert (checkout / "calc.py").read_text() == "three\n"


def test_the_agents_own_code_is_not_rolled_back_in_silence(checkout):
    workspace = snapshot.of(checkout)
    (checkout / "calc.py").write_text("fixed")
    for command, is_said in ((["python", checkout / "calc.py"], True), (["agent", "mend calc.py"], False)):
        stage = Stage(workspace, checkout, None, may_mount=False)
        stage.path = checkout
        stage.note_rolled_back(list(map(str, command)))
        stage.close()
        assert ("calc.py will be as recorded" in str(stage.notes)) == is_said


def test_a_commit_that_the_checkout_lacks_is_named_before_the_agent_starts(samerun, checkout, tmp_path):
    samerun("record", "--workspace=.", "--", "true")
    done = samerun("replay", "run.cassette", "--workspace", tmp_path / "home", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "fetch it, or name a checkout that has it with --workspace DIR" in done.stderr


def test_a_workspace_past_its_limit_is_refused(checkout):
    with (checkout / "large").open("wb") as file:
        file.truncate(limits.WORKSPACE + 1)
    with pytest.raises(WorkspaceError, match="limit of 64 MiB at large; have git ignore"):
        snapshot.of(checkout)


@pytest.mark.parametrize("path", ["../out", "%2E%2E/out", "{outside}/out", "link/out", "link", "a/../../out", "a%00"])
def test_a_stored_path_or_link_writes_nothing_outside(tmp_path, monkeypatch, path):
    outside = tmp_path / "outside"
    outside.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(outside))
    entries = (Entry("link", "link", text=str(outside)), Entry("a", "folder"), Entry(path.format(outside=outside)))
    with pytest.raises(SamerunError, match="not inside a folder of its own"):
        Stage(Workspace("/recorded", entries), None, tmp_path, may_mount=False)
    assert not list(outside.iterdir())


def test_a_shape_has_no_workspace_and_other_formats_keep_it(samerun, checkout):
    samerun("record", "--workspace=.", "--", "true")
    for command, name in (("shape", "shape.cassette"), ("convert", "run.yaml"), ("convert", "run.har")):
        samerun(command, "run.cassette", name)
    full, *rest = (
        files.read(checkout / name, None).run for name in ("run.cassette", "shape.cassette", "run.yaml", "run.har")
    )
    assert full.workspace
    assert [run.workspace for run in rest] == [None, full.workspace, full.workspace]


@needs_seal
def test_a_home_with_a_mount_below_it_is_shielded_whole(samerun, tmp_path):
    (tmp_path / "home/disk").mkdir(parents=True)
    cassette = samerun.cassette(samerun=2, defaults=2, workspace={"path": str(tmp_path / "home/project")})
    script = f"""mount -t tmpfs none home/disk; echo a >home/disk/a; echo b >home/b
    HOME=$PWD/home {SAMERUN} replay {cassette} -- sh -ec 'cd; cat b disk/a; rm b disk/a'
    cat home/b home/disk/a; ls home"""
    done = subprocess.run(["unshare", "-rm", "sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["b", "a", "b", "a", "b", "disk"], done.stderr


@needs_seal
def test_a_mount_that_is_refused_is_one_message_and_the_agent_never_runs(samerun, tmp_path):
    (tmp_path / "file").touch()
    cassette = samerun.cassette(samerun=2, defaults=2, workspace={"path": str(tmp_path / "file/project")})
    done = samerun("replay", cassette, "--", "echo", "ran")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (125, "", 1)
    assert "--no-mount" in done.stderr


@needs_seal
def test_an_interrupted_replay_leaves_no_mount_and_no_changed_file(samerun, checkout, tmp_path):
    (tmp_path / "temp").mkdir()
    samerun("record", "--workspace=.", "--", "true")
    before, mounts = contents(checkout), Path("/proc/self/mounts").read_text()
    agent = ["sh", "-c", "rm -r ./*; echo; exec sleep 600"]
    process = samerun.start("replay", "run.cassette", "--", *agent, env={"TMPDIR": str(tmp_path / "temp")})
    process.stdout.readline()
    process.terminate()
    process.wait(60)
    assert (contents(checkout, tmp_path / "temp"), Path("/proc/self/mounts").read_text()) == (before, mounts)

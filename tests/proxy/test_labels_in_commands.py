import shlex

import pytest

from samerun.agent.command import with_labels
from samerun_cassettes.errors import CassetteError

CODE = """
bash -euxc 'run {claim}'
env A=1 /bin/bash -c {claim}
sh -c -- 'run {claim}'
bash -c -o pipefail 'run {claim}'
bash --rcfile setup.sh -c {claim}
timeout 5 python3.13 -W ignore -c {claim}
python '-cprint {claim}'
node -r setup.js -p {claim}
perl -e 1 -e {claim}
deno --eval={claim}
ssh host run {claim}
env -S 'run {claim}'
awk '$1 == {claim}'
python wrap.py bash -c {claim}
unheard-of -xyzc -- 'run {claim}'
unheard-of 'cd x && run {claim}'
"""
DATA = """
python agent.py -c {claim}
python -u agent.py -c {claim} 'Handle {claim}'
uv run python -m agent --id={claim}
bash -euxc 'run "$1"' sh {claim}
bash agent.sh {claim}
node --enable-source-maps agent.js {claim}
./agent watch -p 'Handle {claim}'
"""


@pytest.mark.parametrize("line", CODE.strip().splitlines())
def test_only_a_plain_label_goes_where_code_may_stand(line):
    with pytest.raises(CassetteError, match="argument of its own"):
        with_labels(shlex.split(line), {"claim": "a; echo b"})
    assert with_labels(shlex.split(line), {"claim": "CLM-1"}) == shlex.split(line.replace("{claim}", "CLM-1"))


@pytest.mark.parametrize("line", DATA.strip().splitlines())
def test_any_label_goes_to_a_program_as_data(line):
    words = shlex.split(line)
    assert with_labels(words, {"claim": "a; echo b"}) == [word.replace("{claim}", "a; echo b") for word in words]

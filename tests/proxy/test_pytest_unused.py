"""`pytest --samerun-unused` never lists a cassette because its test was not selected, or did not run."""

import re

import pytest

from tests.harness.suites import pytest_process, write

SOURCES = {
    "a/test_one.py": """
        import pytest

        pytestmark = [pytest.mark.samerun, pytest.mark.skip]

        def test_plain(): pass

        @pytest.mark.parametrize("n", [1, 2])
        def test_many(n): pass

        class TestIt:
            def test_inner(self): pass
    """,
    "a/test_two.py": """
        import pytest

        @pytest.mark.skip
        @pytest.mark.samerun("cassettes/test_one/lent." + "yaml")
        def test_borrows(): pass

        def test_still_vcrpy(): assert "cassettes/by_name.yaml"

        def test_no_longer_marked(): assert False
    """,
    "b/test_three.py": """
        import pytest

        @pytest.mark.skip
        @pytest.mark.samerun
        def test_far(): pass
    """,
}
USED = [
    *(f"a/cassettes/test_one/{name}.cassette" for name in ("test_plain", "test_many[1]", "test_many[2]")),
    *("a/cassettes/TestIt.test_inner.yaml", "a/cassettes/test_one/lent.yaml", "a/cassettes/by_name.yaml"),
    *("a/cassettes/test_two/test_still_vcrpy.yaml", "b/cassettes/test_three/test_far.cassette"),
]
IN_ONE = {"a/cassettes/test_one/test_many[3].cassette", "a/cassettes/test_one/test_plain.yaml"}
IN_THREE = {"b/cassettes/test_three/test_gone.cassette"}
OF_NO_MODULE = {"a/cassettes/test_deleted/test_it.cassette"}
UNMARKED = {"a/cassettes/test_two/test_no_longer_marked.cassette"}
UNUSED = IN_ONE | IN_THREE | OF_NO_MODULE | UNMARKED


@pytest.fixture
def listed(tmp_path):
    for name, text in (SOURCES | dict.fromkeys([*USED, *UNUSED, "a/cassettes/README.md"], "")).items():
        write(tmp_path, name, text)

    def listed(*arguments):
        output = pytest_process(tmp_path, "--samerun-unused", *arguments).stdout
        assert re.search("samerun: (found no )?unused cassette", output), output
        return set(re.findall(r"(?m)^samerun: unused cassette (.*)", output)), "looked only in" in output

    return listed


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--collect-only"], (UNUSED, False)),
        (["-n2"], (UNUSED, False)),
        (["-k", "no_longer"], (UNUSED, False)),
        (["a"], (IN_ONE | UNMARKED, True)),
        (["a/test_one.py", "b"], (IN_THREE, True)),  # test_two.py mentions test_one
        (["a/test_one.py::test_many[1]", "a/test_two.py", "b"], (IN_THREE | UNMARKED, True)),
    ],
    ids=["whole", "xdist", "keyword", "folder", "file", "node"],
)
def test_the_list_holds_only_what_no_test_of_the_suite_could_use(listed, arguments, expected):
    assert listed(*arguments) == expected


def test_a_run_of_the_last_failures_lists_nothing_that_is_used(listed):
    listed()
    assert listed("--lf") == (set(), True)


@pytest.mark.parametrize(
    "text",
    [
        "import pytest; pytest.importorskip('absent')",
        "import absent",
        "import pytest\n@pytest.mark.parametrize('n', [])\ndef test_far(n): pass",
    ],
)
def test_a_file_whose_tests_are_not_known_keeps_its_cassettes(listed, tmp_path, text):
    write(tmp_path, "b/test_three.py", text)
    assert listed("--collect-only") == (IN_ONE | UNMARKED, True)

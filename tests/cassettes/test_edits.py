import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun_cassettes.diff import differences, edits, excerpts

TEXTS = st.lists(st.sampled_from(["a", "b", "ab", "pay", " ", " ", "\n", ",", "…", "請", "x" * 50]), max_size=60).map(
    "".join
)


def changes(found):
    return [(edit.mark, edit.text) for edit in found if edit.mark != "same"]


def prose(size, seed=0, vocabulary=500):
    chosen = random.Random(seed)
    return [f"w{chosen.randrange(vocabulary)}" for _ in range(size)]


@given(TEXTS, TEXTS, st.sampled_from([0, 2, 200]), st.sampled_from([10, 10**6]))
def test_the_edits_turn_one_text_into_the_other_however_little_may_be_searched(old, new, most_edits, most_work):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(edits, "_MOST_EDITS", most_edits)
        patch.setattr(edits, "_MOST_WORK", most_work)
        found = edits.between(old, new)
    assert (excerpts.side(found, "removed"), excerpts.side(found, "added")) == (old, new)


@given(st.integers(0, 99), st.sampled_from([1, 3, 500]), st.sets(st.integers(0, 99), max_size=12))
def test_every_edit_is_marked_and_no_other_word(seed, vocabulary, places):
    old = prose(300, seed, vocabulary)
    new = [f"new{at}" if at % 3 == 0 and at // 3 in places else word for at, word in enumerate(old)]
    found = edits.between(" ".join(old), " ".join(new))
    added, removed = (" ".join(one.text for one in found if one.mark == mark).split() for mark in ("added", "removed"))
    assert (added, len(removed)) == ([f"new{place * 3}" for place in sorted(places)], len(places))


@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_a_difference_leaves_out_only_what_did_not_change_and_counts_it(start, old, new, end):
    old, new = (start + text + end + text + start for text in (old, new))
    rebuilt, at = "", 0
    for edit in differences.of_texts("$", old, new).edits:
        assert edit.mark == "same" or not edit.left_out
        size = 0 if edit.mark == "added" else edit.left_out or len(edit.text)
        assert edit.left_out or edit.mark == "added" or old[at : at + size] == edit.text
        rebuilt += {"same": old[at : at + size], "removed": "", "added": edit.text}[edit.mark]
        at += size
    assert (rebuilt, at) == (new, len(old))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("You must never pay.", "You may always pay.", [("removed", "must never"), ("added", "may always")]),
        ("Then pay. End", "Then pay now. The End", [("added", " now"), ("added", " The")]),
        ("the band", "the bend", [("removed", "band"), ("added", "bend")]),
        ("絶対に支払うな", "必ず支払うな", [("removed", "絶対に"), ("added", "必ず")]),
        ("Q" * 500 + "a" + "Q" * 500, "Q" * 500 + "b" + "Q" * 500, [("removed", "a"), ("added", "b")]),
    ],
    ids=range(5),
)
def test_whole_words_are_marked(old, new, expected):
    assert changes(edits.between(old, new)) == expected


def test_edits_are_found_on_both_sides_of_a_long_insertion_in_a_long_text():
    old, inserted = prose(60_000), " ".join(prose(3000, seed=1))
    new = ["first", *old[:20_000], inserted, *old[20_000:45_000], "middle", *old[45_000:], "last"]
    found = changes(edits.between(" ".join(old), " ".join(new)))
    assert [(mark, len(text.split())) for mark, text in found] == [("added", size) for size in (1, 3000, 1, 1)]


def test_one_long_change_does_not_crowd_out_the_next_and_the_rest_are_counted():
    same = " ".join(prose(40))
    long = differences.of_texts("$", f"a {same} never {same}", f"{'b ' * 9000}{same} always {same}")
    kept, more = excerpts.fitted(long.edits, 1000)
    assert (changes(kept)[-1], more) == (("added", "always"), 0)
    assert sum(edit.left_out or len(edit.text) for edit in kept if edit.mark == "added") == 17_999 + len("always")
    many = differences.of_texts("$", f"never {same} " * 50, f"always {same} " * 50)
    kept, more = excerpts.fitted(many.edits, 1000)
    assert (changes(kept).count(("added", "always")) + more, more > 0) == (50, True)
    assert "more edits)" in many.sentence()
    assert max(len(long.sentence()), len(many.sentence())) < 1000


def lines_run(old, new):
    count, before = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        edits.between(" ".join(old), " ".join(new))
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize(
    "pair",
    [
        lambda size: (prose(size), prose(size, seed=1)),
        lambda size: (prose(size), prose(size)[::-1]),
        lambda size: (prose(size), ["w1" if at % 9 == 0 else word for at, word in enumerate(prose(size))]),
        lambda size: (["a", "b"] * (size // 2), ["a", "a", "b", "b"] * (size // 4)),
    ],
    ids=["unrelated", "reversed", "edited throughout", "repetitive"],
)
def test_the_work_grows_about_as_the_text_does(pair, monkeypatch):
    monkeypatch.setattr(edits, "_MOST_EDITS", 20)  # so that these short texts are past what one search can do
    monkeypatch.setattr(edits, "_MOST_WORK", 10**12)
    assert lines_run(*pair(8000)) < 16 * lines_run(*pair(1000))  # a quadratic one would take 64 times

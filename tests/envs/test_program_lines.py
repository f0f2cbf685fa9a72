"""The parser of a program's lines gives the right numbers, or an error that quotes the line."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c.workers.envs.sources import program_lines as lines

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
SPACES = st.text(" \t", min_size=1, max_size=3)
FLAGS = {
    "0": False,
    "1": True,
    "F": False,
    "T": True,
    "false": False,
    "True": True,
    ".TRUE.": True,
    "1.0": True,
}


@st.composite
def spelt_number(draw):
    number = draw(st.floats(allow_nan=False))
    usual = f"{number:.17e}"
    without_letter = usual.replace("e", "") if len(usual.partition("e")[2]) == 4 else usual
    return number, draw(
        st.sampled_from([repr(number), usual.upper(), usual.replace("e", "D"), without_letter])
    )


@st.composite
def result_line(draw):
    reward, *seen = draw(st.lists(spelt_number(), min_size=2, max_size=6))
    flags = draw(st.lists(st.sampled_from(list(FLAGS)), min_size=2, max_size=2))
    words = ["a3c", "result", reward[1], *flags, *(text for _, text in seen)]
    return words, ([number for number, _ in seen], reward[0], *map(FLAGS.get, flags))


@seeded
@given(result_line(), SPACES, st.sampled_from(["", "\r", " depth=2", "  depth =  2.0D0 \r"]))
def test_any_spelling_gives_the_right_numbers(case, gap, ending):
    words, expected = case
    seen, *rest, info = lines.read_result(gap + gap.join(words) + ending, len(expected[0]))
    assert (seen.tolist(), *rest) == expected and info == ({"depth": 2} if "depth" in ending else {})


@seeded
@given(result_line(), st.data())
def test_a_spoilt_line_is_quoted(case, data):
    words, expected = case
    place = data.draw(st.integers(2, len(words) - 1))
    spoilt = [
        [],
        [words[place]] * 2,
        ["1,5"],
        [f"{words[place]},"],
        ["1_0"],
        ["0x1"],
        ["1.5-2.5"],
        ["\u0663"],
    ]
    words[place : place + 1] = data.draw(st.sampled_from(spoilt))
    with pytest.raises(lines.BadLine) as error:
        lines.read_result(line := " ".join(words), len(expected[0]))
    assert line[:100] in str(error.value)


@seeded
@given(st.sampled_from(["", "observations", "actions discrete", "actions continuous", "result"]), st.data())
def test_no_line_gives_any_other_error(kind, data):
    line = f"a3c {kind} " + data.draw(st.text("0123456789 .,-+eEdD=*nanif\x1b", max_size=25))
    for read in (lines.read_observations, lines.read_actions, lambda line: lines.read_result(line, 1)):
        try:
            assert read(line) is not None
        except lines.BadLine as error:
            assert 'the program wrote "a3c' in str(error) and str(error).isprintable()


@pytest.mark.parametrize("word", ["NaN", "-nan", "-nan(ind)", "********"])
def test_a_failed_number_is_nan_and_so_fails_the_step(word):
    assert math.isnan(lines.read_start(f"a3c start {word}", 1)[0])

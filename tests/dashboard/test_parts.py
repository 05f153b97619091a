"""The page's parts that need no browser."""

import asyncio

import pytest

from tangentscope.dashboard import mounting, parts
from tangentscope.dashboard.labels import FILE_LABELS, LABELS, in_screen_words


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("give it as `states`", "give it as “Test set”"),
        ("use corruption_kind noise", "use “Corruption kind” noise"),
        ("shown must be from 0 to 9", "“State shown” must be from 0 to 9"),
        ("leave horizon out", "leave “Time of one step” out"),
        ("falls to 2% with length=4", "falls to 2% with “Domain length”=4"),
        ("`adjoint` shows it", "the adjoint in “Rollout” shows it"),
        ("demos: Input should be less than or equal to 64", "“Demos” must be at most 64"),
        ("`bounds` gives a range", "`bounds` in Python gives a range"),
        ("the model has a length", "the model has a length"),
    ],
)
def test_messages_name_the_controls(message, expected):
    assert in_screen_words(message, LABELS) == expected


def test_a_reader_s_advice_uses_the_words_of_the_menus():
    advice = in_screen_words("set regrid to true, or to false", FILE_LABELS)
    assert advice == "set “Resample to even points” to yes, or to no"


@pytest.mark.parametrize(
    "text", ["pic.png is no model", "burgers holds 5", "x*2 is bad", "a is one", "the_run.npy is"]
)
def test_a_name_keeps_its_case(text):
    assert text in parts.problem(text)


def test_a_message_s_frames_stay_together_for_a_slow_browser():
    async def app(scope, receive, send):
        async def message(name):
            for frame in range(3):
                await send({"text": f"{name}{frame}"})

        await asyncio.gather(message("a"), message("b"))

    async def slowly(frame):
        await asyncio.sleep(0)
        sent.append(frame["text"])

    sent = []
    asyncio.run(mounting._sending_in_order(app)({}, None, slowly))
    assert sent == ["a0", "a1", "a2", "b0", "b1", "b2"]

"""Every tab, with no pointer at all."""

import io
import re

import numpy as np
from playwright.sync_api import expect

from tangentscope.dashboard.page import VIEWS
from tangentscope.dashboard.views.tour import LESSONS
from tangentscope.solvers import fourier

ROLES = ("button", "slider", "combobox", "textbox", "checkbox", "tab")
# Notes each control that gets the focus.
WATCH = """window.focused = new WeakSet(), window.unnamed = [];
addEventListener("keyup", (event) => {
  const stop = event.composedPath()[0];
  focused.add(stop);
  if (!stop.matches("body, button, input, select, summary")) unnamed.push(stop.className);
}, true);"""
UNREACHED = """(all) => all
    .filter((one) => one.checkVisibility() && one.tabIndex >= 0 && !one.disabled)
    .filter((one) => !focused.has(one))
    .map((one) => one.ariaLabel ?? one.textContent)"""


def test_a_walk_over_every_tab_with_the_keyboard_alone(new_tab, audit, no_stored_states, fixtures):
    def enter(label, text, key="Enter"):
        tab.tab_to("textbox", label)
        tab.page.keyboard.type(text)
        tab.keys(key)

    def push(name):
        tab.tab_to("button", name)
        tab.keys("Enter")

    def leave_for(view, kind="tab"):
        """Back to a tab or a link, past every control that has not had the focus yet."""
        controls = tab.page.locator("button, input, select")
        for _ in range(80):
            if not (unreached := controls.evaluate_all(UNREACHED)):
                break
            tab.keys(*["Tab"] * len(unreached))
        assert not unreached
        assert tab.page.evaluate("unnamed") == []
        for role in ROLES:
            named = tab.page.get_by_role(role, name=re.compile(r"\w"))
            expect(tab.page.get_by_role(role)).to_have_count(named.count())
        tab.tab_to(kind, view, "Shift+Tab")
        tab.keys("Space")
        expect(tab.control("tab", view)).to_have_attribute("aria-selected", "true")
        visited.add(view)

    tab, visited = new_tab(opened=False), set()
    tab.page.add_init_script(WATCH)
    tab.open("prompts=1")
    enter("Exact c", "0.0133x", "Backspace")
    tab.keys("Tab")  # leaving a box takes its text, too
    expect(tab.control("combobox", "Base state")).to_be_focused()
    tab.keys("Space", "ArrowDown", "Enter")
    tab.shows("A_true", audit("burgers", c=0.0133, base="steep")["map"]["true"])

    leave_for("Probe")
    tab.tab_to("combobox", "Perturbation")
    tab.keys("ArrowDown")
    tab.sees("response to cos 4")

    leave_for("Compare")
    tab.sees("against burgers-")

    leave_for("Studies")
    enter("Values to sweep", "0.01, 0.03", "Tab")
    push("Run")
    tab.shows("Map error", [0.01, 0.03], column="x", layer=1)

    leave_for("Assess")
    enter("Free steps", "12")
    tab.has_in_url("free_steps=12")

    leave_for("Rollout")
    enter("Steps", "7")
    tab.sees("rollout of 7 steps: done")
    assert tab.data("Error against time", "x", layer=1).size == 7

    leave_for("Your model", "button")
    enter("Name, if not", "typed")
    tab.keys("ControlOrMeta+a", "ControlOrMeta+x", "ControlOrMeta+v", "ControlOrMeta+v", "Tab")
    expect(tab.control("textbox", "Name, if not")).to_have_value("typedtyped")

    leave_for("Your state", "button")
    enter("Formula", "0.25*sin(4*pi*x)")
    x = fourier.grid(100)
    tab.shows("What was read", 0.25 * np.sin(4 * np.pi * x), column="y")
    frames = np.outer(np.linspace(1, 0.5, 6), np.cos(2 * np.pi * x))
    np.savez(file := io.BytesIO(), x=x, t=np.arange(6.0), u=frames)
    tab.tab_to("button", "Upload a file", "Shift+Tab")
    with tab.page.expect_file_chooser() as chooser:
        tab.keys("Space")
    chooser.value.set_files({"name": "run.npz", "mimeType": "x/y", "buffer": file.getvalue()})
    enter("Frame, from 0", "5")
    tab.shows("What was read", frames[5], column="y")
    push("Store and audit it")
    tab.sees("base “run.npz, frame 5”")
    visited.add("Audit")

    leave_for("Check a model")
    tab.sees("Drop a file here")

    leave_for("Results")
    tab.tab_to("button", "Add saved results")
    with tab.page.expect_file_chooser() as chooser:
        tab.keys("Space")
    chooser.value.set_files(fixtures / "saved-v1" / "study.tscope")
    tab.figure("Error against time")
    push("Remove (dropped)/study.tscope")
    tab.sees("There are no saved results here yet")

    leave_for("Explore")
    visited.remove("Explore")
    leave_for("Tour")
    tab.keys("ArrowLeft")
    expect(tab.control("tab", "Studies")).to_be_focused()
    push(LESSONS["phase"].title)
    tab.sees("Gains match but phases don't")
    expect(tab.page.locator(".html", has_text=LESSONS["phase"].text)).to_be_focused()
    assert visited == {view.title for view in VIEWS.values()}

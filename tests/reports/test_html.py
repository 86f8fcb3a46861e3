"""The HTML report, in headless Chromium."""

import shutil

import pytest
from browser import Browser

DETAILS = "document.querySelector('.timeline .details').textContent"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(rankle, browser, tmp_path):
    def open_report(*folders, **how):
        assert rankle("report", *folders, "-o", tmp_path / "report.html").status == 0
        browser.open(tmp_path / "report.html", **how)

    yield open_report
    assert browser.seen("Runtime.exceptionThrown") == []
    assert len(browser.seen("Network.requestWillBeSent")) == 1


def count(browser, selector):
    return browser.value(f"document.querySelectorAll('{selector}').length")


def test_lanes_marks_and_the_graph_are_drawn(show, results, browser):
    show(results())
    heads = browser.value("Array.from(document.querySelectorAll('.head'), (head) => head.textContent)")
    assert heads == ["rank 0main", "worker", "rank 1copies"]
    assert count(browser, ".switch.preempts") == 2
    assert count(browser, "mark") >= 2
    assert (count(browser, ".node.hot"), count(browser, ".edge.hot")) == (2, 2)


def test_a_click_shows_stack_and_source(show, results, browser):
    show(results())
    browser.value("document.querySelectorAll('.row')[4].click()")
    assert "Step 4: worker" in browser.value(DETAILS)
    assert "transfer at src/bank.cpp:12lock(12);" in browser.value(DETAILS)
    browser.value("document.querySelectorAll('.node')[1].click()")
    assert "src/bank.cpp:31" in browser.value("document.querySelector('.graph .details').textContent")


def test_the_keyboard_moves_through_a_long_trace(show, results, browser):
    show(results(steps=100_000))
    browser.value("document.querySelector('.list').focus()")
    for key, step in (
        ("a", 1),
        ("End", 99_999),
        ("ArrowUp", 99_998),
        ("Home", 0),
        ("n", 1),
        ("n", 2),
        ("PageDown", 12),
    ):
        browser.press(key)
        assert browser.value(DETAILS).startswith(f"Step {step}:")
        assert browser.value("document.querySelector('.row.selected .index').textContent") == str(step)
    assert count(browser, ".row") < 50


def test_light_and_dark(show, results, browser):
    background = "getComputedStyle(document.body).backgroundColor"
    folder = results()
    show(folder, scheme="light")
    light = browser.value(background)
    show(folder, scheme="dark")
    assert browser.value(background) != light
    browser.value("document.getElementById('theme').click()")
    assert browser.value(background) == light


def test_markup_stays_text(show, results, browser, markup):
    show(results(text=markup, name=markup), results("other", verdict="pass", findings=[]))
    assert count(browser, "img") == 0
    assert browser.value("document.title").startswith("rankle")
    for selector in ("h2.check", ".head", ".what", ".node", ".details", "pre", ".item", ".marked + td"):
        assert markup[:60] in browser.value(f"document.querySelector('{selector}').textContent"), selector

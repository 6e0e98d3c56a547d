"""Headless Chromium. A module that uses `page` defines a `report` fixture with a `path`."""

import shutil

import pytest

OFFLINE_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs `chromium` on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_ARGUMENTS)


@pytest.fixture(scope="module")
def tab(browser):
    tab = browser.new_page(offline=True)
    tab.set_default_timeout(15_000)
    return tab


@pytest.fixture
def page(tab, report):
    """The open report. A script error, a policy violation or any other request fails the test."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: errors.append(message.text),
        "request": lambda request: request.is_navigation_request() or errors.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.emulate_media(media="null", color_scheme="light")
    tab.goto(report.path.as_uri())
    tab.errors = errors
    yield tab
    tab.evaluate("localStorage.clear(); sessionStorage.clear()")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []

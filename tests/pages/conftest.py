import shutil

import pytest
from pages.kit import new_campaign, tell

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="session")
def told(tmp_path_factory):
    """Tests only read it."""
    campaign = tell(
        new_campaign(
            tmp_path_factory.mktemp("told"), output={"units": {"x": "mm", "y": "mm", "height": "m"}}
        ),
        16,
    )
    campaign.fit()
    return campaign


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE.split())


@pytest.fixture
def tab(browser):
    """A page that lists its `requests_made`, and fails the test if a script or a resource does."""
    page, errors = browser.new_page(viewport={"width": 1500, "height": 900}), []
    page.requests_made = []
    page.on("request", lambda request: page.requests_made.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    yield page
    page.close()
    assert not errors

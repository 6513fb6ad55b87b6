"""The report, in a real browser."""

import io
import shutil
from dataclasses import replace

import pytest
from mindspore import nn
from playwright.sync_api import sync_playwright
from torch import nn as tn

from porter import verify_port
from porter.report.verify import print_summary, render_report

MARKUP = "<img src=x onerror=alert(1)>[bold]"


@pytest.fixture(scope="module")
def result():
    """A real result, with its healthy block repeated up to 2,000 layers."""
    blocks = [tn.Sequential(tn.Linear(4, 4), tn.LeakyReLU()) for _ in range(2)]
    ported = [nn.SequentialCell(nn.Dense(4, 4), nn.LeakyReLU(slope)) for slope in (0.01, 0.2)]
    result = verify_port(tn.Sequential(*blocks), nn.SequentialCell(ported), "4x4")
    healthy = result.layers[1:4]
    for block in range(2, 668):
        for layer in healthy:
            path = f"{block}{layer.path[1:]}"
            result.layers.append(replace(layer, path=path, ported_path=path, order=3 * block + layer.order))
    result.guilty[0].advice.append(MARKUP)
    return result


def test_the_terminal_summary(result):
    text = io.StringIO()
    print_summary(result, text)
    assert text.getvalue().startswith("The port differs, first at 1.1.\n")
    assert MARKUP in text.getvalue()


def test_the_page_at_2000_layers(result):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, events = browser.new_page(viewport={"width": 1280, "height": 800}), []
        for event in ("pageerror", "request", "dialog"):
            page.on(event, lambda happened: events.append(happened))
        page.set_content(render_report(result))

        def visible():
            return page.eval_on_selector_all("#verify-tree tbody tr:not([hidden])", "r => r.map(r => r.dataset.path)")

        assert page.locator("#guilty-0").bounding_box()["y"] < 300
        assert MARKUP in page.locator("#guilty-0").inner_text()
        assert page.locator("#verify-plot circle").count() == len(result.layers) > 2000
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        guilty_y = float(page.locator("circle.beyond").get_attribute("cy"))
        tolerances = page.locator("polyline.tolerance").get_attribute("points").split()
        assert guilty_y < min(float(point.split(",")[1]) for point in tolerances)
        assert visible()[:6] == ["(model)", "0", "1", "1.0", "1.1", "2"]
        page.click("tr[data-path='0'] button")
        assert visible()[:3] == ["(model)", "0", "0.0"]
        page.fill("#verify-search", "667.1")
        assert visible() == ["(model)", "667", "667.1"]
        page.fill("#verify-search", "")
        page.check("#verify-only-guilty")
        assert visible() == ["(model)", "1", "1.1"]
        assert not events

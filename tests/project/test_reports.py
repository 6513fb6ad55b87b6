"""The HTML reports, in a real browser."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from porter import convert
from porter.report.convert_html import convert_html
from tests.project.trees import MODEL, TODO, notebook, write

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    page, events = browser.new_page(viewport={"width": 1280, "height": 800}), []
    for event in ("pageerror", "request", "dialog"):
        page.on(event, lambda happened: events.append(happened))
    yield page
    assert events == [] and page.evaluate("document.documentElement.scrollWidth") <= 1280
    page.close()


def test_the_report_of_a_thousand_files(src, out, page):
    todo = f"{TODO}text = '</script><!--{MARKUP}'\n"
    result = convert(write(src, {"net.py": MODEL, f"{MARKUP}.py": todo, "a.ipynb": notebook(TODO)}), out)
    copies = [replace(result.files[-1], path=f"many/net{index}.py") for index in range(1000)]
    for root in (src, out):
        write(root, dict.fromkeys((file.path for file in copies), (root / "net.py").read_bytes()))
    result.files += copies
    page.set_content(convert_html(result))
    files = page.locator("#code-files > details")
    assert "1001 of 1003 files are done" in page.inner_text("#code .banner")
    assert files.count() == 100 and MARKUP in files.first.inner_text()

    page.click("#code-causes summary")
    assert page.locator("#code-causes details").count() == 1 and "a.ipynb:cell 1:3" in page.inner_text("#code-causes")
    page.click("#code-causes a")
    assert page.locator(".target td").all_inner_texts()[1] == "value = torch.no_such_api(1)"
    assert (
        "ms_compat.unported" in page.inner_text(".target .new") and f"</script><!--{MARKUP}" in files.first.inner_text()
    )

    page.fill("#code-search", "NET99 has_bias")
    assert page.inner_text("#code-files-count") == "11 of 1003"
    page.select_option("#code-filter", "todo")
    assert files.count() == 0
    page.fill("#code-search", "")
    assert files.count() == 2
    page.select_option("#code-filter", "")
    page.click("#code-files button")
    assert files.count() == 1003


def test_the_scan_report_searches_and_filters(src, out, cli, page):
    cli("scan", write(src, {"net.py": MODEL, f"{MARKUP}.py": TODO}), "-o", out / "scan.html")
    page.set_content((out / "scan.html").read_text(encoding="utf-8"))
    names = page.locator("#apis tbody tr:not([hidden]) > td:first-child")
    assert names.first.inner_text() == "torch.no_such_api" and MARKUP in page.inner_text("#apis")
    page.select_option("#status", "blocks")
    assert names.all_inner_texts() == ["torch.no_such_api"]
    page.select_option("#status", "")
    page.fill("#search", "net.py PAD_MODE")
    assert names.all_inner_texts() == ["torch.nn.Conv2d"]

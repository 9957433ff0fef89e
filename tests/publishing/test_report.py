import shutil

import pytest

import hf_textvae
from tests.helpers import TINY, pairs, reviews, texts

HOSTILE = '</script><script>document.title="run"</script><img src=x onerror="document.title=\'run\'"> & "quoted"'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards checks that it raised no error and asked for nothing else."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on(
        "request",
        lambda request: request.url.endswith(".html") or request.url.startswith("data:") or trouble.append(request.url),
    )

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert not trouble


@pytest.mark.browser
def test_the_verdict_comes_first_and_the_map_shows_texts_as_text(vae, tmp_path, visit):
    rows = [*reviews(12, seed=1), {"text": HOSTILE, "sentiment": "<b>odd</b>"}]
    vae.report(rows, tmp_path / "report.html", samples=1)
    page = visit(tmp_path / "report.html")
    assert page.locator("h1, h2").first.inner_text() == "Healthy"
    assert page.locator("polyline").count() == 3 and page.locator(".bar").count() == 16
    page.locator("#map circle").last.hover()
    assert page.locator("#tip").inner_text() == HOSTILE
    assert (
        len(set(page.eval_on_selector_all("#map circle", "dots => dots.map(dot => getComputedStyle(dot).fill)"))) == 3
    )
    assert page.title() != "run" and page.locator("img, b").count() == 0 and page.locator("script").count() == 1
    assert HOSTILE in page.locator("table.texts").nth(2).inner_text()


@pytest.mark.browser
def test_a_captioners_report_has_pictures_beams_and_attention(captioner_folder, translator_folder, tmp_path, visit):
    page = visit(captioner_folder / "run" / "report.html")
    assert page.locator(".picture").count() == 8 and page.locator("article").first.locator("ol li").count() == 3
    assert page.locator(".looks svg").first.locator("rect").count() == 16
    hf_textvae.load(translator_folder).report(
        [*pairs(2), {"source": HOSTILE, "target": HOSTILE}], tmp_path / "report.html", keep_training_texts=True
    )
    page = visit(tmp_path / "report.html")
    assert (
        page.locator(".heat").count() == 3 and page.locator("img").count() == 0 and HOSTILE in page.inner_text("body")
    )


@pytest.mark.parametrize("size", [1, 2])
def test_only_a_plane_is_drawn_as_a_grid(tmp_path, size):
    page = hf_textvae.train(texts(100), tmp_path, latent_size=size, steps=2, **TINY).report.read_text()
    assert ('id="grid"' in page) == (size == 2) and 'id="map"' in page


def test_a_report_replaces_no_file_unasked(textvae, lm_folder, tmp_path):
    (data := tmp_path / "a.txt").write_text("\n".join(texts(5, seed=9)))
    assert "--overwrite" in textvae("report", lm_folder, data, "--out", data, status=2).err
    textvae("report", lm_folder, data, "--out", tmp_path / "report.html")
    assert "<h2>Samples</h2>" in (tmp_path / "report.html").read_text()

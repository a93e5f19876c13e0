import functools
import http.server
import shutil
import threading

import pytest
from browser import train
from support import ROOT

import kerasvocab as kv

PAGE = ROOT / "examples/browser"


@pytest.mark.slow
@pytest.mark.skipif(
    not (shutil.which("chromium") and (PAGE / "node_modules").exists()),
    reason="needs chromium on the path, and `make examples/browser/node_modules`",
)
def test_the_page_labels_what_is_typed(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    texts = ["A wonderful film 👍", "Très ennuyeux,<br />dull"]
    model = train.train(texts * 300, [1, 0] * 300)
    kv.export(model, tmp_path / "model.onnx")
    for name in ("index.html", "node_modules"):
        (tmp_path / name).symlink_to(PAGE / name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        sync_playwright() as driver,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        for text, label in [
            ("TRE\u0300S ennuyeux", "negative"),
            ("!!!", None),
            ("wonderful 👍", "positive"),
        ]:
            chance = float(model([text])[0, 0])
            page.get_by_label("Your review").fill(text)
            name = label or train.NAMES[chance > 0.5]
            expect(page.locator("output")).to_have_text(f"{name} ({max(chance, 1 - chance):.0%})")
        page.screenshot(path=tmp_path / "page.png")
        server.shutdown()

"""Make report.png, an excerpt of the demo's report. Run `make demo` first. It needs Chromium."""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

EXCERPT = """
body { padding: 18px 22px; }
h2 { margin-top: 16px; padding-top: 8px; font-size: 16px; }
section:not(#verdict, #conditions, #machines), section .note, table { display: none; }
#conditions figure:nth-child(3) ~ figure { display: none; }
#machines figure:nth-child(2) ~ figure:not(:last-child) { display: none; }
"""


def main(report: Path = Path("build/demo/ip/report.html")) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 400}, device_scale_factor=1.5)
        page.goto(report.absolute().as_uri())
        page.add_style_tag(content=EXCERPT)
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    smaller = picture.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)
    smaller.save(Path(__file__).with_name("report.png"), optimize=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""The commands of docs/walkthrough.md, and its two reports as a browser renders them."""

import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

import pytest

import cswgen
import nmttrain
from tests.support import DATA_DIRECTORY, REPOSITORY_ROOT, read_sample_pairs, write_corpus

MARKUP_TEXT = "<script>document.title='owned'</script> <img src=x onerror=alert(1)> {{7*7}} $x^$ =cmd()"
CHROMIUM_OPTIONS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-logging=stderr",
    "--dump-dom",
]


class RenderedPage(HTMLParser):
    """The DOM of an HTML file in headless Chromium, after any script has run."""

    def __init__(self, path):
        super().__init__()
        browser = shutil.which("chromium") or shutil.which("chromium-browser")
        if not browser:
            pytest.skip("needs Chromium")
        command = [browser, *CHROMIUM_OPTIONS, f"--user-data-dir={path}.profile"]
        if os.geteuid() == 0:
            command.append("--no-sandbox")  # Chromium does not start as root without it.
        result = subprocess.run([*command, path.as_uri()], capture_output=True, encoding="utf-8", timeout=120)
        self.elements = []
        self.text = ""
        self.browser_log = result.stderr
        self.feed(result.stdout)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def get_attribute_values(self, tag, name):
        """Return the value of the attribute `name` in each `tag` element that has it."""
        return [
            attributes[name] for element_tag, attributes in self.elements if element_tag == tag and name in attributes
        ]

    def assert_no_active_content(self):
        """Assert that the page has no scripts or external resources."""
        assert not {"script", "link", "iframe"} & {tag for tag, _ in self.elements}
        assert all(source.startswith("data:image/svg+xml") for source in self.get_attribute_values("img", "src"))
        assert "CONSOLE" not in self.browser_log  # Chromium logs there whatever it blocked.


class WalkthroughResult(NamedTuple):
    output_directory: Path
    stdout: str


@pytest.fixture(scope="module")
def walkthrough(tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("walkthrough")
    (working_directory / "data").symlink_to(DATA_DIRECTORY)
    markdown = (REPOSITORY_ROOT / "docs" / "walkthrough.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", markdown, re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(
        ["bash", "-ec", script], cwd=working_directory, env=environment, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return WalkthroughResult(working_directory / "runs" / "tour", result.stdout)


def test_walkthrough_prints_scores_and_a_translation_with_its_protected_spans(walkthrough):
    assert re.fullmatch(r"@lea .*homme voit.* 🙂 https://example.org/1\W*", walkthrough.stdout.splitlines()[-1])
    assert re.search(r"kept +untranslated.*mixed at 50%", walkthrough.stdout, re.DOTALL)


def test_data_report_has_all_sections(walkthrough):
    page = RenderedPage(walkthrough.output_directory / "data.html")
    page.assert_no_active_content()
    assert set(page.get_attribute_values("mark", "title")) == {"en", "fr"}
    assert page.get_attribute_values("td", "class").count("link") > 20
    assert len(page.get_attribute_values("img", "alt")) == 2
    assert re.search(r"CMI.*I-index.*--like chose.*Dropped pairs.*held out", page.text, re.DOTALL)


def test_run_report_has_all_sections(walkthrough):
    page = RenderedPage(walkthrough.output_directory / "run.html")
    page.assert_no_active_content()
    chart_titles = page.get_attribute_values("img", "alt")
    for expected in ("Cross-entropy", "Validation BLEU", "mixing rate, en+fr → fr", "encodings overlap"):
        assert any(expected in title for title in chart_titles)
    assert re.search(r"BLEU\s*copy.*mixed at 30%.*worst translations.*reference", page.text, re.DOTALL)


def test_reports_escape_markup_in_sentences(run, tmp_path):
    pairs = [(f"{MARKUP_TEXT} {english}", f"{MARKUP_TEXT} {french}") for english, french in read_sample_pairs()[:60]]
    corpus = write_corpus(tmp_path, [*pairs, (MARKUP_TEXT, MARKUP_TEXT)])
    cswgen.align(langs="en,fr", train=corpus, holdout=3, out=tmp_path / "aligned", workers=1)
    cswgen.generate(tmp_path / "aligned", out=tmp_path / "shards", variants=1, workers=1)
    cswgen.report(tmp_path / "shards", out=tmp_path / "data.html")
    nmttrain.report(run, data=tmp_path / "shards", beam=1, out=tmp_path / "run.html")
    for name in ("data.html", "run.html"):
        page = RenderedPage(tmp_path / name)
        page.assert_no_active_content()
        assert MARKUP_TEXT in page.text


def test_report_replaces_only_an_earlier_report(shards, tmp_path):
    user_path = tmp_path / "notes.html"
    user_path.write_text("mine")
    with pytest.raises(cswgen.UserError, match="not a report"):
        cswgen.report(shards, out=user_path)
    assert user_path.read_text() == "mine"
    first_html = cswgen.report(shards, out=tmp_path / "report.html").read_text()
    assert cswgen.report(shards, out=tmp_path / "report.html").read_text() == first_html

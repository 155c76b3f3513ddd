from tests.integration.cswgen.support import invoke_cli


def test_preview_prints_requested_rows(shards):
    assert invoke_cli("preview", shards, "-n", 3, "--kind", "switched").stdout.count("switched") == 3


def test_color_option_prints_ansi_codes(shards):
    assert "\x1b[36m" in invoke_cli("preview", shards, "--color").stdout

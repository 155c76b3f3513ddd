"""Presentation of shards and aligned corpora: the HTML report, terminal previews, and plain-text exports."""

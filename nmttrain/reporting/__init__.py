"""Presenting results: the HTML report of a run, and tables of scores."""

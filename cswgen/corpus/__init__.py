"""Preprocessing of users' corpora: chunking, tokenization, filtering and sampling."""

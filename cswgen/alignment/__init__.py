"""Word alignment: from tokenized sentence pairs to links, and from links to minimal alignment units."""

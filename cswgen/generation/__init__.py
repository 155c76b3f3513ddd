"""Generation of shards from aligned corpora, dictionaries and monolingual text.

`pipeline` runs one task for each shard. A task calls the generators that `row_generators` lists for each row kind,
and passes their rows to `shard_writer`.
"""

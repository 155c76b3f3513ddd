from nmttrain.models.training_record import hash_sentences


def test_tokenized_copy_has_the_hash_of_the_raw_sentence():
    raw, tokenized, other = hash_sentences(["Hello, world.", "hello , world .", "Hello, word."])
    assert raw == tokenized != other

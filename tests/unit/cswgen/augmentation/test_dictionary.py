import pyarrow as pa

from cswcommon.languages import Direction
from cswgen.augmentation.dictionary import build_dictionary_graph, find_translation_candidates
from cswgen.augmentation.dictionary_files import DictionaryFile


def test_candidate_count_is_linear_when_all_words_share_one_translation(tmp_path):
    words = ["".join(chr(ord("a") + int(digit)) for digit in str(index)) for index in range(5000)]
    path = tmp_path / "dictionary.txt"
    path.write_text("".join(f"{word} truc\n{word} {word}x\n" for word in words))
    graph, _ = build_dictionary_graph([DictionaryFile(Direction("en", "fr"), path)], ["en", "fr"], "utf-8", {})
    candidates = find_translation_candidates(graph, graph.find_nodes(pa.array(words), 0), max_hops=3)
    assert len(candidates.nodes.values) == 2 * len(words)
    candidates = find_translation_candidates(graph, graph.find_nodes(pa.array(["truc"]), 1), max_hops=3)
    assert len(candidates.nodes.values) == len(words)

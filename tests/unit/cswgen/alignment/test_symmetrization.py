from hypothesis import given
from hypothesis import strategies as st

from cswcommon.ragged import Ragged
from cswgen.alignment.links import UNALIGNED, DirectionalAlignments
from cswgen.alignment.symmetrization import grow_diag_final_and


def symmetrize_reference(forward_links, reverse_links):
    """Return grow-diag-final-and of two sets of links, computed naively."""
    links = forward_links & reverse_links

    def is_aligned(side, index):
        return any(link[side] == index for link in links)

    previous_count = None
    while previous_count != len(links):
        previous_count = len(links)
        for i, j in sorted(forward_links | reverse_links):
            has_neighbor = any(max(abs(i - other_i), abs(j - other_j)) == 1 for other_i, other_j in links)
            if has_neighbor and not (is_aligned(0, i) and is_aligned(1, j)):
                links.add((i, j))
    for i, j in [*sorted(forward_links), *sorted(reverse_links)]:
        if not is_aligned(0, i) and not is_aligned(1, j):
            links.add((i, j))
    return sorted(links)


@st.composite
def draw_directional_alignments(draw):
    lengths = [draw(st.integers(0, 9)) for _ in range(2)]
    return [
        draw(st.lists(st.integers(UNALIGNED, other_length - 1), min_size=length, max_size=length))
        for length, other_length in (lengths, lengths[::-1])
    ]


@given(st.lists(draw_directional_alignments(), min_size=1, max_size=5))
def test_grow_diag_final_and_matches_reference(pairs):
    alignments = DirectionalAlignments(*map(Ragged.from_lists, zip(*pairs, strict=True)))
    for (first_to_second, second_to_first), links in zip(pairs, grow_diag_final_and(alignments).tolist(), strict=True):
        forward_links = {(i, j) for j, i in enumerate(second_to_first) if i != UNALIGNED}
        reverse_links = {(i, j) for i, j in enumerate(first_to_second) if j != UNALIGNED}
        assert list(map(tuple, links)) == symmetrize_reference(forward_links, reverse_links)

"""An op library that was compiled against 0.2.0 works as it did."""

import pytest

import open3dlike


def test_every_service(released_library):
    library = released_library
    assert library.keep([1, -2, 3], 2).tolist() == [2, 6]
    assert library.keep([1, -2, 3], sign="minus").tolist() == [-2]
    with pytest.raises(open3dlike.OpError, match="keep: x has none"):
        library.keep([0])
    assert library.recall(library.remember([1, 2, 4])) == 7


def test_every_part_of_a_declaration(released_library):
    keep, recall = released_library.keep.schema, released_library.recall.schema
    assert (keep.doc, keep.family, recall.family) == ("Scale, and keep one sign.", "Arrays", "Sums")

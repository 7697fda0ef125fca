import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jitterscope.processors.measure.intervals import covered


@settings(max_examples=200)
@given(
    intervals=st.lists(st.tuples(st.integers(0, 60), st.integers(0, 25)), max_size=6).map(sorted),
    edges=st.lists(st.integers(0, 90), min_size=2, max_size=16).map(sorted),
)
def test_covered_equals_a_count_of_nanoseconds(intervals, edges):
    union = {ns for start, length in intervals for ns in range(start, start + length)}
    spans = list(zip(edges[::2], edges[1::2], strict=False))
    start, length = np.array(intervals, np.int64).reshape(-1, 2).T
    assert covered(start, start + length, *np.array(spans).T).tolist() == [
        len(union & set(range(*span))) for span in spans
    ]

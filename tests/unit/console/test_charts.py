import pytest

from dcar_worker.console.charts import lines, stacked_bars


def test_bars_stack_in_proportion():
    chart = stacked_bars({"a": [10, None], "b": [20, 40]})
    assert chart.top == 40
    assert [(m.series, m.x, m.y, m.base) for m in chart.marks] == [
        ("a", 0, 75, 100),
        ("b", 0, 25, 75),
        ("b", 50, 0, 100),
    ]


@pytest.mark.parametrize(("depth", "top"), [(0, 128), (128, 128), (129, 200)])
def test_a_limit_is_the_top_unless_a_bar_is_over_it(depth, top):
    assert stacked_bars({"waiting": [depth]}, 128).top == top


def test_a_line_breaks_where_there_is_no_value():
    marks = lines({"p50": [100, 200, None, 0]}).marks
    assert [(m.x, m.y, m.before and m.before.x) for m in marks] == [
        (12.5, 50, None),
        (37.5, 0, 12.5),
        (87.5, 100, None),
    ]

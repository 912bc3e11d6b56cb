from callsheet._identity_cache import cached_by_identity


def test_a_value_is_worked_on_once_and_an_equal_one_again():
    seen = []
    cached, tools = cached_by_identity(seen.append), [1]
    for value in (tools, tools, [1]):
        cached(value)
    assert seen == [[1], [1]]


def test_a_value_that_has_gone_lends_its_result_to_no_other():
    cached = cached_by_identity(sum)
    assert [cached([number]) for number in range(100)] == list(range(100))

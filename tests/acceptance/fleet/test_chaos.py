from tests.support.chaos import run_chaos


def test_a_short_chaos_run_keeps_every_promise(tmp_path):
    report = run_chaos(tmp_path, calls=600, hosts=6, seed=1, pause_s=0.3)
    assert report.problems == []
    assert report.outcomes["allow by program"] > 0
    assert report.outcomes["allow by llm"] > 0
    assert report.peaks["leases"][0] > 0

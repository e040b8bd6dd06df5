import time

from worker.runtime.clock import SteadyClock


def test_a_leap_forward_is_believed_after_a_minute_and_one_back_at_once(monkeypatch):
    def set_clocks(elapsed_s, ahead_s):
        monkeypatch.setattr(time, "monotonic_ns", lambda: elapsed_s * 10**9)
        monkeypatch.setattr(time, "time_ns", lambda: (10_000 + elapsed_s + ahead_s) * 10**9)

    def believed_ahead_s(elapsed_s, ahead_s):
        set_clocks(elapsed_s, ahead_s)
        return clock() // 1000 - 10_000 - elapsed_s

    set_clocks(1, 0)
    clock = SteadyClock()
    moments = [(2, 3000), (8, 3000), (9, 0), (50, 3000), (109, 3000), (110, 3000), (111, -5)]
    assert [believed_ahead_s(*moment) for moment in moments] == [0, 0, 0, 0, 0, 3000, -5]

import numpy as np

from grounded_decision.loop.slots import Slots


def test_a_key_keeps_its_own_slot_as_others_come_and_go_in_batches_of_any_size():
    rng, slots, expected = np.random.default_rng(0), Slots(np.zeros((0, 3), np.int64)), {}
    for oldest in range(1, 60):
        size = rng.choice([0, 5, 300, 3000])
        keys = rng.integers([oldest, -2, -1], [oldest + 20, 3, 30], (size, 3))
        found = slots.find(keys)
        assert (slots.keys[found] == keys).all()
        for key, slot in zip(map(tuple, keys.tolist()), found.tolist(), strict=True):
            assert expected.setdefault(key, slot) == slot
        assert len(slots) == len(expected) == len(set(expected.values()))
        slots.free(slots.through(oldest))
        expected = {key: slot for key, slot in expected.items() if key[0] > oldest}

"""Which words are taken for parameters, where the evidence is thin."""

import amiss


def test_two_stray_states_do_not_make_the_state_a_parameter(rng):
    states = [*rng.choice(["paid", "sent", "created"], 998), "held", "split"]
    model = amiss.fit([f"INFO order {number} is {state}" for number, state in enumerate(states)])
    assert model.check(["INFO order 5 is stolen"])["alarm"].all()


def test_a_name_beside_names_with_digits_is_a_parameter(rng):
    names = rng.choice(["root", "ci1", "ci2", "bob7"], 1000)
    model = amiss.fit([f"INFO session opened for {name} today" for name in names])
    assert not model.check(["INFO session opened for ann today"])["alarm"].any()

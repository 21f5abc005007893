import torch

from offlens.learning.random import RandomStreams


def update(draws, number):
    draws.seek(number)
    return [draws.uniform("noise", 500), draws.uniform("noise", 500), draws.normal("noise", 2, 3)]


def test_drawing_again_under_one_name_gives_new_numbers_of_the_shape_asked_for():
    first, second, third = update(RandomStreams([7], torch.device("cpu")), 0)
    assert torch.corrcoef(torch.cat([first, second]))[0, 1].abs() < 0.2
    assert third.shape == (1, 2, 3)
    assert third.min() < 0 or third.max() > 1


def test_a_draw_depends_on_its_update_and_not_on_earlier_ones():
    unbroken, resumed = (RandomStreams([7, 8], torch.device("cpu")) for _ in range(2))
    for number in range(150):
        update(unbroken, number)
    torch.testing.assert_close(update(resumed, 150), update(unbroken, 150), atol=0, rtol=0)

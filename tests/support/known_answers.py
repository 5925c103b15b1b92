"""Small calls with their right values, checked both eagerly and compiled."""

import torch
from torch.utils._pytree import tree_map_only

from tests.support.checks import Match, assert_matches, tensors_in
from tests.support.tensors import move


class KnownAnswer:
    """`function(*args)` gives `gives`, and its sum has `gradient` in the first argument."""

    def __init__(self, function, *args, gives, gradient=None, match=Match.EXACT):
        self.function, self.args, self.match = function, args, match
        self.gives, self.gradient = gives, gradient

    def args_on(self, device):
        args = tree_map_only(torch.Tensor, lambda x: move(x, device).detach(), self.args)
        if self.gradient is not None:
            args[0].requires_grad_()
        return args

    def check_result(self, name, args, result):
        assert_matches(result, self.gives, self.match, name)
        if self.gradient is not None:
            total = tensors_in(result)[0].sum()
            (gradient,) = torch.autograd.grad(total, args[0], retain_graph=True)
            assert_matches(gradient, self.gradient, Match.UP_TO_ROUNDING, name)


def check_known_answers(answers, device, wrap=lambda function: function):
    """Checks a dict of answers in one call, which `wrap` may compile into one graph."""
    calls = [(answer.function, answer.args_on(device)) for answer in answers.values()]
    results = wrap(lambda: [function(*args) for function, args in calls])()
    for (name, answer), (_, args), result in zip(answers.items(), calls, results, strict=True):
        answer.check_result(name, args, result)


def floats(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype)


def integers(values, dtype=torch.int64):
    return torch.tensor(values, dtype=dtype)

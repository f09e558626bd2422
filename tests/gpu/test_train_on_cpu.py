"""The GPU tier's training job and its launcher, as far as Gloo can run them."""

import pytest
from torch_job import count_gpus, train


@pytest.mark.parametrize("parallel", ["ddp", "fsdp", "experts"])
def test_it_trains_alike_with_and_without_a_delay(parallel):
    if count_gpus() is None:
        pytest.skip("there is no PyTorch")
    words = [parallel, "--cpu", "--width=32", "--steps=5"]
    plain, delayed = train(words, {}), train(words, {}, delay_ms=100)
    assert delayed.losses == plain.losses and plain.losses[0] != plain.losses[1]
    assert delayed.step_seconds > 0.09

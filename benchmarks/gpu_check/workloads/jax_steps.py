"""A JAX program with marked steps."""

import os

import numpy as np

import jitterscope

STEPS = 100


def train() -> dict:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0")  # tuning would take most of the time
    import jax

    def loss(weights, values):
        for weight in weights:
            values = jax.numpy.tanh(values @ weight)
        return (values**2).mean()

    @jax.jit
    def update(weights, values):
        value, gradients = jax.value_and_grad(loss)(weights, values)
        return [weight - gradient for weight, gradient in zip(weights, gradients, strict=True)], value

    random = np.random.default_rng(0)
    values, *weights = jax.device_put([random.normal(0, 1 / 16, (256, 256)).astype("f") for _ in range(5)])
    weights, first = jax.block_until_ready(update(weights, values))
    for _ in range(STEPS):
        with jitterscope.step():
            weights, last = jax.block_until_ready(update(weights, values))
    return {"backend": jax.default_backend(), "first_loss": float(first), "last_loss": float(last)}

"""Autoencoders. Training needs JAX and Optax, which only `steps` and `compiling` import."""

"""Makes models with Paddle itself. Only the environment of requirements/paddle.txt can run it."""

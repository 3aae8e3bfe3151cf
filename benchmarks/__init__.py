"""Speed and memory of every interface, beside the fastest peers. `python -m benchmarks` writes docs/speed.md."""

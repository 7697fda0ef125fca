"""`make gpu-check`: tests on a real GPU what the other tests must assume. See docs/gpu-check.md."""

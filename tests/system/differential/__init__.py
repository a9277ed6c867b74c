"""The parts of test_differential.py: its cases, the mock app, the visitor and the comparison."""

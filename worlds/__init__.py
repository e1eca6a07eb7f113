"""Laboratories with a hidden truth. They share no numerics with the evaluators."""

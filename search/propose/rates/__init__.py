"""Right-hand sides of differential equations, from regressions on a library of terms."""

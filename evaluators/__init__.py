"""How well a program predicts: data, the protocol, the filter, fitting and simulation."""

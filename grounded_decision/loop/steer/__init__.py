"""Steering: an error budget, and a cut-off on the score that holds just enough to keep it.

It is a control law in the family of rolling risk control (Feldman et al., arXiv:2205.09095). Its
result is measured, not proved. Read law.py first: it takes one segment from counts to a cut-off,
with a file for each step. steering.py does that for every segment of the control state.
"""

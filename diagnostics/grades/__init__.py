"""The definitions of the grades, as plain functions of arrays and a `Space`.

Nothing here calls a model. An axis of channels holds only those that the space scores, and a size
is an RMS in units of its channel's scale.
"""

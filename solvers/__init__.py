"""The truth: each equation's solution and tangent operator, in float64."""

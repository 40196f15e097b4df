"""The censoring curve, the weights, Aalen-Johansen and influence values."""

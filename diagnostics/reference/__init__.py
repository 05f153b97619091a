"""Making a reference: what is solved, what that costs, and how it is kept and checked."""

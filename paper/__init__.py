"""The paper that the method comes from: its experiments, its figures and its claims."""

"""Networks, their prompts, their checkpoints and their training."""

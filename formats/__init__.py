"""A user's file or formula to one real periodic base state."""

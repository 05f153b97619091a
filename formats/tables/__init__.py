"""Text and workbooks, whose arrays are labelled by their headers."""

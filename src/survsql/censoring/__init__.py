"""How subjects are weighted for censoring: one model a file."""

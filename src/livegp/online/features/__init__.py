"""From the columns that users give to the inputs that a filter sees."""

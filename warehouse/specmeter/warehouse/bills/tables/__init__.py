"""The one table reader: a spreadsheet or delimited text, however it was saved."""

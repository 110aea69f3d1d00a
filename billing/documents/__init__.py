"""A statement as a PDF: the company that it is addressed to, its layout, and its monthly email."""

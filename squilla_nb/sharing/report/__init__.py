"""A notebook as a document for readers. `document.py` decides what it holds, and `exporters.py` writes that out."""

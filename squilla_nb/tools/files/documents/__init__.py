"""Files whose text takes a library to get at: PDFs, workbooks, Word files, Parquet tables and compressed text."""

"""File formats: from bytes on disk to tables, arrays or series."""

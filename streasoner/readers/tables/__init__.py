"""From a table of cells to series: the header, the role of each column, and the layout."""

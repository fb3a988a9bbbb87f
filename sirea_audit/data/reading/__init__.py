"""The steps behind `data.tables`, from a path or a frame to typed columns.

1. `formats` opens an input as a `Source`: a header, and chunks of untyped Arrow columns. It calls on `text`,
   `records` (JSON), `columnar` (Parquet and frames) or `workbook`. `folders` joins the files that `parts`
   finds, and `lakehouse` opens Delta and Iceberg tables.
2. `exploding` turns a row that holds a list of items into a row for each item.
3. `headers` matches the header to the columns that the caller wants.
4. `reader` gives each column its type, with the help of `cells`, `numbers`, `dates` and `missing`.
5. `codes` numbers the ids of an input that is too large to hold as text, by their `keys`.

Every chunk carries the line of each of its rows, so that an error at any step can name its place.
"""

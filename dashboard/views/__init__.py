"""The dashboard's pages, with one module for each page or section of a page."""

"""Inspections, scalings and rankings, as text for a terminal and pages for a notebook."""

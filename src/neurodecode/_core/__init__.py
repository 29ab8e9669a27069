"""Labelled data, their checks, and what all results share."""

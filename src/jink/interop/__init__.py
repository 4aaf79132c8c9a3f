"""Policies that come from outside jink, and environments for other libraries."""

"""Tests of publishing and the dashboard."""

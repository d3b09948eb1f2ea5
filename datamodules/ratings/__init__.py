"""Questionnaires and listeners' rating sheets."""

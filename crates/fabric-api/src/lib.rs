//! Actions, records and settings, each declared once.

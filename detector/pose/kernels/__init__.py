"""The compiled steps of fitting one mesh to one detection."""

"""A dataset's HTML report. `page.write_report` gathers its parts."""

GALLERY_SIZE = 300
MAX_GALLERY_SIZE = 5000

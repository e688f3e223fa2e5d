"""Labels and constraints from columns and files, and the file of rows that are worth labelling."""

"""iniVation's .aedat4, read and written."""

"""The data classes of every report. Their fields are JSON keys, so they keep their spelling.

Fields that are documented as text are empty until `cygnet.display.text.add_text` sets them.
"""

"""From verdicts to reports: `builder` fills the `model`, `layout` words it, `formats` writes it."""

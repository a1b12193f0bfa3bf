"""A team's own cases: `loading` reads them, `running` judges one, `comparison` is `compare`."""

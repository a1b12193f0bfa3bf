"""The manual says what the product does."""

from tests import clause_page


def test_the_clause_page_is_current():
    assert clause_page.PAGE.read_text("utf-8") == clause_page.render(), (
        "python -m tests.clause_page"
    )

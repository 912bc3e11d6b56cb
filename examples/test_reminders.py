from datetime import date

import pytest
from reminders import ask


@pytest.mark.callsheet
def test_a_reminder_for_today():
    reminders = {}
    answer = ask("Add a reminder for today: water the plants.", reminders)
    [(reminder_id, reminder)] = reminders.items()
    assert reminder["day"] == date.today().isoformat()
    assert reminder_id in answer

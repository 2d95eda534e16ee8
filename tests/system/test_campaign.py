from tests.campaign import Campaign


def test_every_closed_window_is_stored_once_through_random_faults(make_rig):
    account = Campaign(make_rig("mosquitto", window="200ms"), seed=1).run(faults=40, pause=0.5)
    assert len(account.faults) >= 6
    assert account.closed == account.stored > 50
    assert not (account.lost or account.repeated or account.gaps or account.mistimed or account.crashes), account

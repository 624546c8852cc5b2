import sys
from types import SimpleNamespace

import pytest
import sqlalchemy
from sqlalchemy import orm

from ovnlb_driver.driver import OvnProviderDriver


@pytest.fixture
def session(monkeypatch):
    """The session of a request that octavia-api is serving."""
    with orm.Session(sqlalchemy.create_engine("sqlite://")) as session:
        context = {"octavia_context": SimpleNamespace(session=session)}
        pecan = SimpleNamespace(request=SimpleNamespace(context=context))
        monkeypatch.setitem(sys.modules, "pecan", pecan)
        yield session


def words(daemon):
    """What the daemon has heard of the first call's transaction."""
    OvnProviderDriver().loadbalancer_failover("id")  # The daemon serves requests in order.
    name = daemon.requests[0][0].partition("?transaction=")[2]
    return [body for path, body in daemon.requests if path == f"/v1/transactions/{name}"]


def test_a_commit_is_told_once_and_only_afterwards(daemon, session):
    with session.begin():
        OvnProviderDriver().member_delete(None)
        with session.begin_nested():
            session.execute(sqlalchemy.text("select 1"))
        assert words(daemon) == []
    with session.begin():
        pass

    assert words(daemon) == [{"committed": True}]


def test_a_roll_back_is_not_hidden_by_other_commits(daemon, session):
    with pytest.raises(ZeroDivisionError), session.begin():
        OvnProviderDriver().member_delete(None)
        with session.begin_nested():
            pass
        raise ZeroDivisionError
    with session.begin():
        pass

    assert words(daemon) == [{"committed": False}]


def test_a_commit_that_fails_is_no_commit(daemon, session):
    sqlalchemy.event.listen(session.bind, "commit", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError), session.begin():
        session.execute(sqlalchemy.text("select 1"))
        OvnProviderDriver().member_delete(None)

    assert words(daemon) == [{"committed": False}]


def test_nothing_is_promised_without_an_open_transaction(daemon, session, monkeypatch):
    OvnProviderDriver().member_delete(None)
    monkeypatch.setitem(sys.modules, "pecan", SimpleNamespace())
    OvnProviderDriver().member_delete(None)

    assert [path for path, _ in daemon.requests] == ["/v1/driver/member_delete"] * 2


def test_a_daemon_that_has_gone_does_not_fail_the_commit(daemon, session, home):
    with session.begin():
        OvnProviderDriver().member_delete(None)
        (home / "ovnlb.sock").unlink()

    assert not session.in_transaction()

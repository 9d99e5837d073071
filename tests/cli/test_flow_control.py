def test_limits_are_set_shown_released_and_reset(cli, queue):
    queue.batch([{"handler": "limited"}] * 3).blocking()
    flush = "flush", "--app", "tests.cli.jobs:app", "--format", "json"
    assert cli(*flush).json["attempts"] == 1
    assert cli("limits", "set", "rate:3600:limited", 0).out == "Set rate:3600:limited to 0.\n"
    row = cli("limits").row("rate:3600:limited")
    assert row[1:4] == ["1", "0", "2"] and row[-1] == "operator"
    assert cli("limits", "--format", "json").json[0]["frees_at"].endswith("Z")
    assert cli("limits", "release", "rate:3600:limited").out.startswith("Released")
    assert cli(*flush).json["attempts"] == 0
    cli("limits", "reset", "rate:3600:limited")
    assert cli(*flush).json["attempts"] == 1
    assert "no job is using it" in cli("limits", "set", "group:typo", 1).out
    assert "group:NAME" in cli("limits", "set", "typo", 1).refusal(2)
    assert "put --database after 'set'" in cli("limits", "--database", "x", "set", "a", 1).refusal(
        2
    )


def test_schedules_are_added_paged_and_removed(cli, queue):
    for name in ("a b", "c"):
        options = "--cron", "0 7 * * *", "--tz", "Asia/Tokyo", "--queue", "mail", "--fair", name
        assert cli("schedules", "add", name, "digest", "--payload", '{"id": 7}', *options).code == 0
    assert "--after 'a b'" in cli("schedules", "--limit", 1).out
    (record,) = cli("schedules", "--after", "a b", "--format", "json").json
    assert (record["name"], record["queue"], record["saved"]) == ("c", "mail", True)
    assert "either --cron or --every" in cli("schedules", "add", "d", "digest").refusal(2)
    assert "not valid" in cli("schedules", "add", "d", "x", "--cron", "61 * * * *").refusal(2)
    assert cli("schedules", "remove", "c").code == 0
    assert "no saved schedule" in cli("schedules", "remove", "c").refusal(1)


def test_dispatch_takes_flow_control(cli, queue):
    options = "--ordered", "k", "--fair", "acme", "--expires", "1h"
    first, second = (int(cli("dispatch", "echo", *options).out) for _ in range(2))
    shown = cli("inspect", second).out
    assert f"order key 'k', starting with job {first}" in shown and "it expires at" in shown

import threading

import click

from rgbd_data.runtime.muting import muted_stdout


def test_only_the_muted_thread_loses_its_output(capsys):
    other = threading.Thread(target=lambda: (print("one result"), click.echo("another")))
    with muted_stdout():
        print("a warning")
        other.start()
        other.join()
    print("the last")
    assert capsys.readouterr().out == "one result\nanother\nthe last\n"

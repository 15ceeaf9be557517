"""``livegp watch`` on a cluster."""

from commands import livegp, write
from machines import linear_plant, plant_lines


def test_a_cluster_gives_the_results_of_one_process(client, in_empty_folder):
    logs = [plant_lines(linear_plant(seed, 200), f"p{seed}") for seed in range(3)]
    write("log.csv", [logs[0][0], *sorted(line for log in logs for line in log[1:])])
    command = "watch log.csv --time t --key unit --reference 150"
    alone = livegp(command)
    assert "150 judged" in alone.stderr
    assert livegp(f"{command} --scheduler {client.scheduler.address}").stdout == alone.stdout

import re

import matplotlib.pyplot as plt


def test_demo_beats_minimum_energy_and_saves_a_picture(run):
    outcome = run("demo")
    energy, l1 = map(float, re.findall(r"error ([\d.]+)%", outcome.stdout))
    assert outcome.exit_code == 0
    assert l1 < 10 < 60 < energy
    assert "certified: yes" in outcome.stdout
    assert plt.imread("demo.png").std() > 0

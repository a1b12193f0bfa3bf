"""Measure what trimming would have done to recorded agent runs.

No model is called. Each agent follows its recording, and we ask what its prompts would have cost,
and whether they still held the values that it went on to use.

    runs       reads the files, and makes a run the same in every message format
    values     finds the values that an agent took from its tool results
    figures    scores one way of trimming on one run, and adds the scores up
    session    sends the runs through the trimmer and the baselines, and makes the report
"""

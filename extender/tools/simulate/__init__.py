"""A discrete-event simulation that runs one workload under several ways of scheduling."""

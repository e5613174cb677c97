"""Statistical formulas, each implemented once. Nothing here imports the simulator."""

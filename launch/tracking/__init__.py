"""`--track`: sends a run's metrics to Weights & Biases or MLflow."""

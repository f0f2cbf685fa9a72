"""Optuna searches for a rate, and stops poor trials early: python examples/optuna_search.py [TRIALS]"""

import sys

import optuna

import a3c


def objective(trial: optuna.Trial) -> float:
    def prune(report: dict) -> bool:
        trial.report(report["return_mean"] or 0, step=report["steps"] // 20_000)
        return trial.should_prune()

    lr = trial.suggest_float("lr", 1e-4, 1e-2, log=True)
    run = a3c.train(
        "CartPole-v1", algo="impala", steps="100k", lr=lr, report_every=0.1, callback=prune, quiet=True
    )
    if run.outcome == "stopped":
        raise optuna.TrialPruned
    return run.metrics["return_mean"]


if __name__ == "__main__":
    study = optuna.create_study(direction="maximize")
    study.optimize(objective, n_trials=int(sys.argv[1]) if sys.argv[1:] else 20)
    print(f"best: {study.best_params}, with a return of {study.best_value:.0f}")

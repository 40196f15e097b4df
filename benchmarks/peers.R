# Time one job in R, and print the same JSON as measure.py. Arguments: job, file, subjects, horizons.
suppressMessages({
  library(survival)
  library(prodlim)
  library(riskRegression)
})
given <- commandArgs(trailingOnly = TRUE)
n <- as.integer(given[3])
horizons <- as.numeric(given[-(1:3)])
columns <- matrix(readBin(given[2], "double", n * (3 + length(horizons))), nrow = n)
rows <- data.frame(time = columns[, 1], status = columns[, 2], risk = columns[, 3])
incidence <- columns[, -(1:3), drop = FALSE]

jobs <- list(
  uno = function() {
    fit <- concordance(Surv(time, status > 0) ~ risk, rows, timewt = "n/G2", ymax = max(horizons),
                       reverse = TRUE, timefix = FALSE)
    c(fit$concordance, sqrt(fit$var))
  },
  score = function() {
    fit <- Score(list(model = incidence), Hist(time, status) ~ 1, rows, times = horizons, cause = 1,
                 metrics = c("brier", "auc"), null.model = FALSE, contrasts = FALSE)
    # The AUC's standard error is left out: in Debian's 2022.11.28 it equals ours on 40,000 rows, but is
    # seven times too small on 100,000.
    c(fit$Brier$score$Brier, fit$Brier$score$se, fit$AUC$score$AUC)
  },
  # The Brier score, IPA and AUC, of the model and of the marginal one.
  three_metrics = function() {
    fit <- Score(list(model = incidence), Hist(time, status) ~ 1, rows, times = horizons, cause = 1,
                 metrics = c("brier", "auc"), summary = "ipa", contrasts = FALSE)
    tail(fit$Brier$score$Brier, length(horizons))
  },
  # R has no Wolbers' C with an error, so Uno's stands in for it.
  five_metrics = function() {
    for (j in seq_along(horizons)) {
      concordance(Surv(time, status == 1) ~ incidence[, j], rows, timewt = "n/G2", ymax = horizons[j],
                  reverse = TRUE, timefix = FALSE)
    }
    jobs$three_metrics()
  }
)
before <- sum(gc(reset = TRUE)[, 2])
once <- function() system.time(value <<- jobs[[given[1]]]())[["elapsed"]]
# As in measure.py, a slow job runs once.
seconds <- once()
seconds[2] <- if (seconds < 10) once() else seconds
cat(sprintf('{"value": [%s], "first": %f, "seconds": %f, "megabytes": %f}\n',
            paste(sprintf("%.17g", value), collapse = ","), seconds[1], seconds[2], sum(gc()[, 6]) - before))

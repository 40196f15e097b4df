# Recompute the rows of targets.csv that come from R's riskRegression and survival. Run by `make reference`.
# A value that moves by more than 1e-9 is reported. With --write, the new values replace the old.
suppressMessages({
  library(survival)
  library(prodlim)
  library(riskRegression)
})
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
path <- file.path(here, "targets.csv")
targets <- read.csv(path, colClasses = "character")

# The cause becomes code 1, because riskRegression's AUC standard error is right only for that one.
rows_for <- function(target) {
  rows <- read.csv(file.path(here, paste0(target$dataset, ".csv")))
  times <- as.numeric(sub("rmst_", "", grep("^rmst_[0-9]+$", names(rows), value = TRUE)))
  is_cause <- if (target$cause == "any") rows$status > 0 else rows$status == target$cause
  rows$status <- ifelse(is_cause, 1, 2 * (rows$status > 0))
  if (grepl("+shift", target$source, fixed = TRUE)) {
    rows$time <- rows$time + (rows$status == 0) * min(diff(sort(unique(rows$time)))) / 2
  }
  if (is.null(rows$weight)) rows$weight <- 1
  list(rows = rows, times = times)
}

scored <- function(target, given) {
  # Score takes no weights, and whole-number weights are repeated rows.
  rows <- given$rows[rep(seq_len(nrow(given$rows)), given$rows$weight), ]
  curve <- function(suffix) as.matrix(rows[paste0("cif", target$cause, "_", given$times, suffix)])
  Score(list(a = curve(""), b = curve("_b")), Hist(time, status) ~ 1, rows, times = given$times, cause = 1,
        metrics = c("brier", "auc"), summary = "ipa")
}

scores <- new.env()
from_score <- function(target, given, metric, field) {
  key <- paste(target$dataset, target$cause, grepl("shift", target$source))
  if (is.null(scores[[key]])) scores[[key]] <- scored(target, given)
  name <- if (metric == "auc") "AUC" else "Brier"
  models <- sub("marginal", "Null model", strsplit(target$model, "-")[[1]])
  table <- as.data.frame(scores[[key]][[name]][[if (length(models) == 2) "contrasts" else "score"]])
  table <- table[table$times == target$horizon & table$model == models[1], ]
  if (length(models) == 2) table <- table[table$reference == models[2], ]
  estimate <- if (metric == "ipa") "IPA" else paste0(if (length(models) == 2) "delta.", name)
  table[[if (field == "") estimate else field]]
}

from_concordance <- function(target, given, metric, field) {
  rows <- given$rows
  fit <- function(risk) {
    concordancefit(Surv(rows$time, rows$status == 1), risk, weights = rows$weight, reverse = TRUE, influence = 1,
                   timewt = if (metric == "uno_c") "n/G2" else "n", timefix = FALSE,
                   ymax = if (target$horizon != "") as.numeric(target$horizon))
  }
  fits <- lapply(strsplit(target$model, "-")[[1]], function(m) fit(rows[[if (m == "a") "risk" else "risk_b"]]))
  if (field == "") return(fits[[1]]$concordance)
  influence <- fits[[1]]$dfbeta - if (length(fits) == 2) fits[[2]]$dfbeta else 0
  sqrt(sum(influence^2))
}

observed <- function(rows, horizon) {
  fit <- survfit(Surv(time, factor(status, 0:2)) ~ 1, rows, weights = weight, id = seq_len(nrow(rows)),
                 influence = TRUE, timefix = FALSE)
  at <- sum(fit$time <= horizon)
  if (at == 0) return(c(0, 0))
  influence <- fit$influence.pstate
  c(fit$pstate[at, 2], sqrt(sum((rows$weight * influence[, at + dim(influence)[2] - length(fit$time), 2])^2)))
}

value_of <- function(target) {
  given <- rows_for(target)
  metric <- sub("_(se|p)$", "", target$metric)
  field <- sub("^_", "", substring(target$metric, nchar(metric) + 1))
  horizon <- as.numeric(target$horizon)
  if (metric %in% c("brier", "auc", "ipa")) return(from_score(target, given, metric, field))
  if (metric %in% c("harrell_c", "uno_c")) return(from_concordance(target, given, metric, field))
  if (metric == "incidence") return(observed(given$rows, horizon)[1 + (field == "se")])
  p <- given$rows[[paste0("cif", target$cause, "_", horizon)]]
  bin <- cut(p, quantile(p, 0:5 / 5), include.lowest = TRUE, labels = FALSE)
  observed(given$rows[bin == target$bin, ], horizon)[1]
}

ours <- grep("^(riskRegression|survival)@", targets$source)
values <- vapply(ours, function(k) value_of(targets[k, ]), 0)
moved <- !(abs(values - as.numeric(targets$value[ours])) <= 1e-9)
cat(sum(!moved), "of", length(ours), "values agree to 1e-9.\n")
if (any(moved)) print(cbind(targets[ours[moved], ], now = values[moved]), row.names = FALSE)
if ("--write" %in% commandArgs()) {
  packages <- sub("@.*", "", targets$source[ours])
  versions <- vapply(packages, function(name) packageDescription(name)$Version, "")
  targets$source[ours] <- paste0(packages, "@", versions, sub("^[^+]*", "", targets$source[ours]))
  targets$value[ours] <- sprintf("%.15g", values)
  write.csv(targets, path, row.names = FALSE, quote = FALSE)
} else if (any(moved)) {
  quit(status = 1)
}

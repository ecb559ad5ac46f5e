# Rscript mirt_testlets.R FOLDER: fits responses.csv, cut at .85 and .95, by bfactor at its defaults.
suppressMessages(library(mirt))
setwd(commandArgs(TRUE)[1])
long <- read.csv("responses.csv")
is_line <- long$kind == "number_line"
long$response[is_line] <- (long$response[is_line] >= 0.85) + (long$response[is_line] >= 0.95)
scores <- as.data.frame(with(long, tapply(response, list(person, item), c)))
scores <- Filter(function(item) var(item, na.rm = TRUE) > 0, scores[colSums(!is.na(scores)) > 1])
items <- long[match(names(scores), long$item), ]
testlet <- factor(items$testlet)
found <- bfactor(scores, as.integer(testlet), verbose = FALSE,
                 itemtype = ifelse(items$kind == "binary", "Rasch", "gpcm"))
estimates <- coef(found, simplify = TRUE)
write.csv(estimates$items, "mirt_items.csv")
write.csv(data.frame(sd = sqrt(diag(estimates$cov)), row.names = c("theta", levels(testlet))), "mirt_sds.csv")
write.csv(data.frame(log_lik = logLik(found), parameters = extract.mirt(found, "nest"),
                     converged = extract.mirt(found, "converged"), cycles = extract.mirt(found, "iterations"),
                     version = as.character(packageVersion("mirt"))), "mirt.csv")

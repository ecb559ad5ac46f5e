# Rscript mirt_factors.R FOLDER: fits wide.csv by MH-RM, and writes the estimates beside it.
suppressMessages(library(mirt))
setwd(commandArgs(TRUE)[1])
set.seed(1)
scores <- read.csv("wide.csv")
domain <- factor(sub("_.*", "", names(scores)))
loads_on <- sapply(levels(domain), function(name) as.numeric(domain == name))
all_pairs <- diag(nlevels(domain)) == 0
started <- proc.time()
found <- mirt(scores, mirt.model(loads_on, COV = all_pairs), "Rasch", method = "MHRM", verbose = FALSE)
seconds <- sum((proc.time() - started)[c("user.self", "sys.self")])
estimates <- coef(found, simplify = TRUE)
write(-estimates$items[, "d"], "difficulty.txt", ncolumns = 1)
write(estimates$cov, "covariance.txt", ncolumns = nlevels(domain))
write.csv(data.frame(seconds, converged = extract.mirt(found, "converged"),
                     version = as.character(packageVersion("mirt"))), "mirt.csv")

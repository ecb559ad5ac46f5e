# Rscript partial_credit.R mirt|TAM FOLDER: fits wide.csv three times, at the package's defaults.
package <- commandArgs(TRUE)[1]
suppressMessages(library(package, character.only = TRUE))
setwd(commandArgs(TRUE)[2])
scores <- read.csv("wide.csv")
estimate <- switch(package,
  mirt = function() mirt(scores, 1, "Rasch", verbose = FALSE),
  TAM = function() tam.mml(scores, verbose = FALSE))
seconds <- Inf
for (attempt in 1:3) seconds <- min(seconds, system.time(found <- estimate())[["elapsed"]])
write.csv(data.frame(seconds, log_lik = as.numeric(logLik(found)),
                     version = as.character(packageVersion(package))), paste0(package, ".csv"))

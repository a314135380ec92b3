# Fits the matrix in a directory with RcppML, once for each iteration count on standard input.
# It writes the factors to that directory, and prints the seconds of the call alone.
suppressPackageStartupMessages({
  library(Matrix)
  library(RcppML)
})
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
shape <- as.integer(arguments[2:3])
rank <- as.integer(arguments[4])

read_array <- function(name, type, size) readBin(name, type, file.size(name) / size)

values <- read_array("values", "double", 8)
x <- if (file.exists("indices")) {
  sparseMatrix(
    i = read_array("indices", "integer", 4), p = read_array("offsets", "integer", 4),
    x = values, dims = shape, index1 = FALSE
  )
} else {
  matrix(values, shape[1], shape[2])
}

requests <- file("stdin", "r")
while (length(request <- readLines(requests, n = 1)) > 0) {
  start_time <- Sys.time()
  model <- nmf(x, rank, tol = 0, maxit = as.integer(request), verbose = FALSE, seed = 1)
  seconds <- as.double(Sys.time() - start_time, units = "secs")
  writeBin(c(model$w, model$d * model$h), "factors")
  cat(seconds, "\n")
  flush(stdout())
}

// A positive x whose log is Normal(eta, sigma). A censored x is only a lower bound.
// The table form of the others is in normal.stan.

/** log(Phi(z)). Unlike Stan's own it has an exact gradient, and stays finite far below 0. */
vector log_Phi(vector z) {
  return log(erfc(z * -sqrt(0.5)) + 1e-300) - log2();
}

real censored_lognormal_lpdf(data vector x, data vector censored, vector eta, vector sigma) {
  array[count_between(censored, -1, 1)] int seen = positions_between(censored, -1, 1);
  array[rows(x) - size(seen)] int beyond = positions_between(censored, 0, 2);
  return lognormal_lpdf(x[seen] | eta[seen], sigma[seen])
         + sum(log_Phi((eta[beyond] - log(x[beyond])) ./ sigma[beyond]));
}

/** A column for each distinct item and bound. Weights: 1. */
matrix censored_table(data vector ability, data vector bound, vector difficulty, vector sigma) {
  return to_matrix(log_Phi(to_vector(eta_table(ability, inv(sigma), difficulty + log(bound)))),
                   rows(ability), rows(bound));
}

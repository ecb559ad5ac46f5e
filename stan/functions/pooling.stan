/**
 * Values with a Normal(mean, sd) prior, from coordinates that are close to standard normal.
 *
 * `guess` and `information` sketch what the data say about each value. They choose the
 * coordinates, non-centred where the data are weak and centred where they are strong, and so
 * remove the funnel. They never change the posterior. The sign of `sd` is immaterial.
 * The prior is added together with the Jacobian, so optimise with `jacobian=1`.
 */
vector partly_pooled_jacobian(vector raw, vector mean, vector sd, vector guess,
                              vector information) {
  int n = rows(raw);
  vector[n] pull = sd .* information;
  vector[n] narrowing = inv_sqrt(1 + sd .* pull);
  vector[n] z = narrowing .* (raw + narrowing .* pull .* (guess - mean));
  jacobian += sum(log(narrowing)) - 0.5 * dot_self(z);
  return mean + sd .* z;
}

/** Values with no prior, from coordinates on the scale of their standard errors. */
vector unpooled(vector raw, vector guess, vector information) {
  return guess + raw .* inv_sqrt(information);
}

/** The prior Normal(prior[1], prior[2]) on each value. */
real weak_lpdf(vector values, vector prior) {
  return normal_lpdf(values | prior[1], prior[2]);
}

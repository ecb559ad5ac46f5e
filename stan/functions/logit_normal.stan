// A proportion x whose logit z is Normal(eta, sigma). Its table form is in normal.stan.

/** Of the x inside (0, 1). Leaves out the Jacobian from x to z, which has no parameter in it. */
real logit_normal_lpdf(data vector x, vector eta, vector sigma) {
  array[count_between(x, 0, 1)] int inside = positions_between(x, 0, 1);
  return normal_lpdf(logit(x[inside]) | eta[inside], sigma[inside]);
}

// Items, latent SDs and priors: the data that every program shares.
// A *_guess, *_scale or *_information only shapes the sampler's coordinates (functions/pooling.stan).
int<lower=0, upper=1> use_priors;        // 0 gives the bare likelihood
vector[2] theta_sd_prior;                // each is a Normal's location and scale, for SDs on the log
vector[2] difficulty_mean_prior;
vector[2] difficulty_sd_prior;
vector[2] slope_sd_prior;
vector[2] dispersion_sd_prior;
vector[2] boundary_prior;
vector[2] coefficient_prior;             // per SD of the covariate
real<lower=0> step_prior_scale;
real<lower=0> testlet_sd_prior_scale;

int<lower=0, upper=1> n_free_theta_sd;
real<lower=0> theta_sd_guess;
real<lower=0> theta_sd_scale;
real<lower=0> standard_theta_sd;         // report on the scale where theta has this SD; 0 for none
real<lower=0> given_unit;                // or else divide the logit scale by this

int<lower=0> J;                          // covariates, each with a mean of 0
vector[J] covariate_sd;
vector[J] coefficient_guess;
matrix[J, J] coefficient_scale;

int<lower=0> T;                          // testlets
int<lower=0> n_free_testlet_sd;
int<lower=0> n_fixed_testlet_sd;
vector[n_fixed_testlet_sd] fixed_testlet_sd;
array[T] int testlet_sd_index;           // into the free SDs, then the fixed
vector[n_free_testlet_sd] testlet_sd_guess;
vector[n_free_testlet_sd] testlet_sd_scale;

int<lower=1> I;                          // items
int<lower=1> R;                          // item rules: difficulties are pooled within each
array[I] int<lower=1, upper=R> rule;
vector[R] difficulty_mean_guess;
vector[R] difficulty_sd_guess;
vector[R] rule_scale;
vector[I] pivot;                         // the ability at which the item's eta is best known
vector[I] pivot_eta_guess;
vector[I] pivot_eta_information;

int<lower=0> S;                          // free slopes
array[I] int slope_index;                // into 1, then the free slopes
vector[S] slope_guess;                   // of the log
vector[S] slope_information;

int<lower=0> B;                          // free bends (functions/ordinal.stan)
int<lower=0> max_categories;
array[I] int categories;                 // 0 unless the item is ordinal
array[I * max_categories] int bend_index; // by column; into 0, a closed category, then the free
vector[B] bend_guess;
vector[B] bend_scale;

int<lower=0> L;                          // levels of dispersion: one per rule or column value
vector[L] level_prior_location;
vector[L] level_prior_scale;
vector[L] level_guess;
vector[L] level_scale;
int<lower=0> n_varying_levels;           // levels around which each item has its own dispersion
int<lower=0> E;                          // those items' deviations
array[E] int deviation_pool;
vector[E] deviation_guess;               // of the log dispersion, to be taken less...
array[E] int deviation_base;             // ...this one of 0, then the levels
vector[E] deviation_information;
int<lower=0> D;                          // dispersions
array[D] int dispersion_level;
array[D] int dispersion_deviation;       // into 0, then the deviations
array[I] int dispersion_index;           // into a placeholder, then the dispersions

int<lower=0> n_boundaries;               // free c0 and c1 of inflated rules (functions/inflation.stan)
array[n_boundaries] int boundary_is_gap; // 1 for a c1 that follows its c0, and must exceed it
vector[n_boundaries] boundary_guess;     // of the value, or of the log of the gap
vector[n_boundaries] boundary_scale;
array[2 * I] int boundary_index;         // by column; into no mass at 0, none at 1, then the free

// An anchored value is its own guess, with no scale or with vast information.
int<lower=0> A;                          // anchored items
array[A] int anchor;
real origin_guess;
real<lower=0> origin_scale;
int<lower=0> n_idle;                     // the coordinates that this leaves with nothing to move
array[n_idle] int idle;                  // among difficulty, slope, bend, level, deviation, boundary

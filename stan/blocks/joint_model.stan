#include blocks/joint_priors.stan

vector[N] eta = ability[ability_index] - difficulty[item];
if (S > 0) {
  eta .*= slope[item];
}

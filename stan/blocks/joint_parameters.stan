#include blocks/item_parameters.stan
real shift_raw;
sum_to_zero_vector[P] theta_raw;
vector[C] effect_raw;

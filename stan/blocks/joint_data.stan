#include blocks/item_data.stan

int<lower=2> P;                          // persons
matrix[P, J] covariates;
vector[P] theta_guess;                   // sums to 0
real<lower=0> theta_information;

int<lower=0> C;                          // testlet effects: one per person and testlet answered
array[C] int<lower=1, upper=P> effect_person;
array[C] int<lower=1, upper=T> effect_testlet;
vector[C] effect_ability_guess;          // of theta plus the effect
vector[C] effect_information;

int<lower=1> N;                          // responses
array[N] int<lower=1, upper=I> item;
array[N] int ability_index;              // into the persons, then the testlet effects

array[N] int score;                    // a discrete response
vector[N] value;                       // a continuous one
vector[N] exposure;
vector[N] censored;

int<lower=1> n_blocks;                 // runs of responses with one likelihood
array[n_blocks] int likelihood;        // its `code` in irt_stan/families
array[n_blocks] int inflated;
array[n_blocks + 1] int block_start;

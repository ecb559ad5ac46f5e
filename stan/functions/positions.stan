// Picking out the values that lie strictly between two bounds.

int count_between(data vector x, data real low, data real high) {
  int count = 0;
  for (value in x) {
    count += value > low && value < high;
  }
  return count;
}

array[] int positions_between(data vector x, data real low, data real high) {
  array[rows(x)] int positions;
  int count = 0;
  for (n in 1 : rows(x)) {
    if (x[n] > low && x[n] < high) {
      count += 1;
      positions[count] = n;
    }
  }
  return positions[1 : count];
}

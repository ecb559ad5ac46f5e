// NUTS starts each transition with a gradient at a point that the last one visited. With seven
// leapfrogs a draw, looking that one up saves an eighth of the work.
#pragma once
#include <boost/align/aligned_allocator.hpp>

#include <vector>

namespace irt_kernel {

// A function's last few evaluations. It may depend on nothing but its arguments and the data.
class Recent {
 public:
  using Numbers = std::vector<double, boost::alignment::aligned_allocator<double, 64>>;
  struct Evaluation {
    Numbers arguments, gradient;
    double value;
  };

  // `fill` writes the arguments. Unless they were met before, `evaluate` gives the value, and adds
  // to a gradient that starts at 0.
  template <class Fill, class Evaluate>
  const Evaluation& at(size_t size, Fill fill, Evaluate evaluate) {
    kept_.resize(size <= kMostArguments ? kMostKept : 1);
    Evaluation& now = kept_[next_++ % kept_.size()];
    now.arguments.resize(size);
    fill(now.arguments.data());
    for (const Evaluation& before : kept_)
      if (&before != &now && before.arguments == now.arguments) return now = before;
    now.gradient.assign(size, 0);
    now.value = evaluate(now.arguments.data(), now.gradient.data());
    return now;
  }

 private:
  static constexpr int kMostKept = 9;  // a tree of eight points, and the next one's first
  static constexpr size_t kMostArguments = 200000;
  std::vector<Evaluation> kept_;
  size_t next_ = 0;
};

}  // namespace irt_kernel

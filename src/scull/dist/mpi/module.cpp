#include <mpi.h>

#include <chrono>
#include <climits>
#include <cstdint>
#include <numeric>
#include <thread>

#include "scull/dist/communicator.h"

namespace scull::dist {
namespace {

/// MPI's own waiting has no deadline, and spins even where ranks share a core.
bool complete(MPI_Request& request, const std::function<void()>& watch) {
  using Clock = std::chrono::steady_clock;
  for (const Clock::time_point start = Clock::now();;) {
    int is_done = 0;
    if (MPI_Test(&request, &is_done, MPI_STATUS_IGNORE) != MPI_SUCCESS) return false;
    if (is_done != 0) return true;
    const Clock::duration waited = Clock::now() - start;
    if (waited < std::chrono::milliseconds(1)) {
      std::this_thread::yield();
    } else {
      watch();
      std::this_thread::sleep_for(
          std::min<Clock::duration>(waited / 32, std::chrono::milliseconds(2)));
    }
  }
}

std::vector<int> offsets_of(const std::vector<int>& sizes) {
  std::vector<int> offsets(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
  return offsets;
}

bool fits_an_int(const std::vector<int>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) <= INT_MAX;
}

class Mpi final : public Communicator {
 public:
  Mpi() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  int size() const override { return size_; }

  bool all_to_all(const Parcels& out, Parcels& in, const std::function<void()>& watch) override {
    MPI_Request request = MPI_REQUEST_NULL;
    in.sizes.resize(size_);
    if (MPI_Ialltoall(out.sizes.data(), 1, MPI_INT, in.sizes.data(), 1, MPI_INT, MPI_COMM_WORLD,
                      &request) != MPI_SUCCESS ||
        !complete(request, watch) || !fits_an_int(out.sizes) || !fits_an_int(in.sizes)) {
      return false;
    }
    out_offsets_ = offsets_of(out.sizes);
    in_offsets_ = offsets_of(in.sizes);
    in.bytes.resize(in_offsets_.back() + in.sizes.back());
    return MPI_Ialltoallv(out.bytes.data(), out.sizes.data(), out_offsets_.data(), MPI_BYTE,
                          in.bytes.data(), in.sizes.data(), in_offsets_.data(), MPI_BYTE,
                          MPI_COMM_WORLD, &request) == MPI_SUCCESS &&
           complete(request, watch);
  }

  void finish() override { MPI_Finalize(); }

 private:
  int size_ = 0;
  std::vector<int> out_offsets_;
  std::vector<int> in_offsets_;
};

}  // namespace
}  // namespace scull::dist

extern "C" __attribute__((visibility("default"))) scull::dist::Communicator* scull_start_mpi_1() {
  static auto* const kMpi = new scull::dist::Mpi();
  return kMpi;
}

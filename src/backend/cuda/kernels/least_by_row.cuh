// Lowers each element of an int table to the least of the updates that name it, with a thread for
// each update. The order of the atomics cannot change a minimum.
SUREFIT_SCALAR void least_by_row(int* table, const int* updates, const int* indices,
                                 long long count, long long block) {
  const long long at = block * kBlockThreads + threadIdx.x;
  const int row = at < count ? indices[at] : -1;
  const int update = at < count ? updates[at] : 0;
  // A common index, such as padding's, would queue thousands of atomics on one address. So a lane
  // leaves its update to a neighbour that has a better one, and the rest look before they write.
  const int lane = threadIdx.x % 32;
  const int row_before = __shfl_sync(kWholeWarp, row, (lane + 31) % 32);
  const int update_before = __shfl_sync(kWholeWarp, update, (lane + 31) % 32);
  const bool is_beaten = lane > 0 && row_before == row && update_before <= update;
  if (row >= 0 && !is_beaten && table[row] > update) atomicMin(table + row, update);
}

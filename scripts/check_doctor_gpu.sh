#!/bin/bash
# Checks `surefit doctor` on a healthy machine with a GPU: it must find no fault there, must name
# first each of four faults that this script sets up for it, and must answer within 2 s without the
# live test. Reports and snapshots are saved in FOLDER.
#
#   scripts/check_doctor_gpu.sh FOLDER [PATH_OF_SUREFIT]
set -u
folder=${1:?usage: $0 FOLDER [PATH_OF_SUREFIT]}
surefit=${2:-build/surefit}
mkdir -p "$folder"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
status=0

# check NAME FINDING SECONDS [FLAG...]: FINDING is the id of the first warning or error, or "none".
check() {
  local name=$1 expected=$2 limit=$3 start took verdict=ok faults
  shift 3
  rm -f "$folder/$name.json"
  start=$(date +%s%N)
  timeout $((limit + 6)) "$surefit" doctor --snapshot "$folder/$name.json" "$@" \
    >"$folder/$name.txt" 2>&1
  took=$((($(date +%s%N) - start) / 1000000))
  faults=$(sed -En 's/^(warning|error) \[([a-z0-9-]+)\].*/\2/p' "$folder/$name.txt" | xargs)
  ((took <= limit * 1000)) || verdict=SLOW
  [[ -s $folder/$name.json && "${faults:-none} " == "$expected "* ]] || verdict=FAILED
  printf '%-7s %-14s %6d ms  expected %s; found %s\n' "$verdict" "$name" "$took" "$expected" \
    "${faults:-none}"
  [[ $verdict == ok ]] || status=1
  [[ $verdict != FAILED ]] || cat "$folder/$name.txt"
}

# The first use of a driver wakes the card, and reads its libraries from the disk.
check healthy-cold none 6 --no-live
check healthy none 2 --no-live
CUDA_VISIBLE_DEVICES='' check no-devices visible-devices-wrong 2 --no-live
CUDA_VISIBLE_DEVICES=99 check absent-index visible-devices-wrong 2 --no-live

# The toolkit names its stub libcuda.so, which does harm only once it is linked as libcuda.so.1.
ln -s "${CUDA_HOME:-/usr/local/cuda}/lib64/stubs/libcuda.so" "$scratch/libcuda.so.1"
LD_LIBRARY_PATH=$scratch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} check stub stub-libcuda 2 --no-live

check frameworks none 24 --frameworks
grep '^Test' "$folder/frameworks.txt"
if ! grep -q '^Test *surefit, gpu:0, .* checks passed' "$folder/frameworks.txt"; then
  echo "FAILED  the live test did not run"
  status=1
fi

# Holds 80% of the first card until its input closes. It comes last, since the driver is slow to
# take the memory back.
coproc holder {
  python3 -c '
import ctypes as c, sys
cuda = c.CDLL("libcuda.so.1")
context, memory, free, total = c.c_void_p(), c.c_void_p(), c.c_size_t(), c.c_size_t()
print(cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0)
      or cuda.cuCtxSetCurrent(context) or cuda.cuMemGetInfo_v2(c.byref(free), c.byref(total))
      or cuda.cuMemAlloc_v2(c.byref(memory), c.c_size_t(free.value * 4 // 5)), flush=True)
sys.stdin.read()'
}
read -r -t 8 result <&"${holder[0]}"
[[ ${result:-} == 0 ]] || echo "could not take the card's memory: CUDA error ${result:-unknown}"
check memory-held gpu-memory-held 2 --no-live
exit $status

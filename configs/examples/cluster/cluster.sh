#!/bin/bash
#SBATCH --job-name=active-rmi
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=02:00:00
#SBATCH --no-kill

# Brings up Ray across the allocation, runs the loop on it, and submits itself again while work is left.
# Submit it from this folder, with active-rmi on PATH: sbatch cluster.sh
# Options for the loop may follow, and win over those below.
set -u

# Whoever has this token can run code as you. It lasts for this job, and is in no file or command line.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN
address=$(hostname):$((20000 + SLURM_JOB_ID % 10000))

# This script runs on the first node, which is the head. The loss of any other is survived.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --no-kill --kill-on-bad-exit=0 --wait=0 bash -c '
    [ "$SLURM_NODEID" = 0 ] && role=--head
    exec active-rmi node "$0" --cores "$SLURM_CPUS_PER_TASK" $role' "$address" &

# Keep the walltime some minutes under --time.
active-rmi loop --config cluster.toml --budget 64 --walltime 1h50m \
    --address "$address" --nodes "$SLURM_JOB_NUM_NODES" "$@"
status=$?
scancel --signal=TERM "$SLURM_JOB_ID"  # this reaches the nodes, and not this script
wait

if [ $status = 75 ]; then
    unset RAY_AUTH_TOKEN
    exec sbatch cluster.sh "$@"
fi
exit $status

#!/bin/sh
#SBATCH --job-name=wordcount
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=2G
#SBATCH --time=1:00:00
# Without this, Slurm ends the whole job when one node fails.
#SBATCH --no-kill
# A minute's notice lets the job save its work.
#SBATCH --signal=B:TERM@60

# sbatch job.sbatch INPUT OUTPUT
# After a time limit, submit the same line again: the job resumes, on any nodes.
# `exec` makes Plimsoll the process that Slurm signals.
exec plimsoll run --slurm --resume --work-dir "$2.work" \
    -i "$1" -o "$2" --mapper 'tr " " "\n"' --reducer @count

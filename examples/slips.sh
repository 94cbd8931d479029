#!/bin/bash
#SBATCH --job-name=$USER-train
#SBATCH --ouput=train.log
module load cuda
#SBATCH --gres=gpu:4
python train.py
# The three slips above are on purpose. To find them: allot check examples/slips.sh

"""Trains one model on every task's rows, using only the DMLC_ variables."""

import hashlib
import os
import time

import numpy as np
import xgboost as xgb
from xgboost.tracker import RabitTracker

task, workers = os.environ["DMLC_TASK_ID"], int(os.environ["DMLC_NUM_WORKER"])
host, port = os.environ["DMLC_TRACKER_URI"], int(os.environ["DMLC_TRACKER_PORT"])
if task == "0":
    tracker = RabitTracker(n_workers=workers, host_ip=host, port=port, sortby="task")
    tracker.start()
# XGBoost cannot retry a refused connection, and its tracker would take a trial one for a worker.
while f":{port:04X} 00000000:0000 0A" not in open("/proc/net/tcp").read():
    time.sleep(0.05)

with xgb.collective.CommunicatorContext(dmlc_tracker_uri=host, dmlc_tracker_port=port, dmlc_task_id=task):
    rows = np.random.default_rng(int(task)).random((200, 4))
    model = xgb.train({"tree_method": "hist"}, xgb.DMatrix(rows, label=rows[:, 0]), 3)
    digest = hashlib.sha256(model.save_raw()).hexdigest()[:8]
    print(f"result {xgb.collective.get_rank()}/{xgb.collective.get_world_size()} {digest}")
if task == "0":
    tracker.wait_for()

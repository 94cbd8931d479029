"""Trains one model on every task's rows, using only the DMLC_ variables."""

import hashlib
import os
import socket
import time

import numpy as np
import xgboost as xgb
from xgboost.tracker import RabitTracker

task, workers = os.environ["DMLC_TASK_ID"], int(os.environ["DMLC_NUM_WORKER"])
host, port = os.environ["DMLC_TRACKER_URI"], int(os.environ["DMLC_TRACKER_PORT"])
# XGBoost 2.1's tracker ignores the port that it is given, so task 0 tells the real one at the planned port.
if task == "0":
    tracker = RabitTracker(n_workers=workers, host_ip=host, sortby="task")
    tracker.start()
    with socket.create_server((host, port)) as server:
        port = tracker.worker_args()["dmlc_tracker_port"]
        for _ in range(workers - 1):
            server.accept()[0].sendall(b"%d" % port)
else:
    while (head := socket.socket()).connect_ex((host, port)):
        time.sleep(0.05)
    port = int(head.recv(5))

with xgb.collective.CommunicatorContext(dmlc_tracker_uri=host, dmlc_tracker_port=port, dmlc_task_id=task):
    rows = np.random.default_rng(int(task)).random((200, 4))
    model = xgb.train({"tree_method": "hist"}, xgb.DMatrix(rows, label=rows[:, 0]), 3)
    digest = hashlib.sha256(model.save_raw()).hexdigest()[:8]
    print(f"result {xgb.collective.get_rank()}/{xgb.collective.get_world_size()} {digest}")
if task == "0":
    tracker.wait_for()

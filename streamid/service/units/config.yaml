# Settings of the streamid service. After a change: sudo systemctl reload streamid (restart, for a new address).
rtp:
  listen: ["127.0.0.1:5004"]   # 0.0.0.0:5004 takes calls from other machines
http:
  listen: 127.0.0.1:8750       # unless you set `token`, the log says where the made one is

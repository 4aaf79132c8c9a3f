"""A planner in real ROS 2, with Nav2's QoS. It republishes the map, and publishes a path."""

import json
import sys
import time

import rclpy
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.qos import DurabilityPolicy, QoSProfile

rclpy.init()
node = rclpy.create_node("planner")
maps = []
latched_qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_subscription(OccupancyGrid, "map", maps.append, latched_qos)
map_publisher = node.create_publisher(OccupancyGrid, "static_map", latched_qos)
path_publisher = node.create_publisher(Path, "plan", 10)
deadline_s = time.monotonic() + 60
while not maps and time.monotonic() < deadline_s:
    rclpy.spin_once(node, timeout_sec=0.1)
map_publisher.publish(maps[0])
info = maps[0].info
print(
    json.dumps([maps[0].header.frame_id, info.width, info.height, list(maps[0].data).count(100)]), flush=True
)

path = Path()
path.header.frame_id = "map"
for x_m, y_m in json.loads(sys.argv[1]):
    path.poses.append(PoseStamped())
    path.poses[-1].pose.position.x = float(x_m)
    path.poses[-1].pose.position.y = float(y_m)
while time.monotonic() < deadline_s:
    path_publisher.publish(path)
    time.sleep(0.5)
